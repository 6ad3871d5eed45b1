// Each distinct stack of a run, kept once.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "preload/records.h"
#include "tools/symbols/symbolizer.h"

namespace cowherd::analyse {

using CallId = uint32_t;
inline constexpr CallId kNoCall = UINT32_MAX;
using StackId = uint32_t;
/// For a block that was recorded without a stack.
inline constexpr StackId kNoStack = UINT32_MAX;
inline constexpr StackId kEmptyStack = 0;

class StackTable {
 public:
  StackTable();

  [[nodiscard]] CallId intern(symbols::CodeAddress address);
  void define_name(uint64_t name, preload::SourceLanguage language, std::string_view function,
                   std::string_view file);
  [[nodiscard]] CallId intern(preload::SourceFrame frame);
  /// Once the table is full, a new stack keeps only its innermost native calls, its type, its
  /// innermost line of a script, and the innermost line of the user's own.
  [[nodiscard]] StackId intern(std::span<const CallId> calls);

  /// kNoCall for an empty stack.
  [[nodiscard]] CallId innermost(StackId id) const {
    return stacks_[id]->empty() ? kNoCall : stacks_[id]->front();
  }

  [[nodiscard]] bool has_cut_stacks() const { return stacks_.size() >= kMostWholeStacks; }

  /// Copies stacks into a draft, with each frame once.
  class Exporter {
   public:
    Exporter(const StackTable& table, symbols::Draft& draft) : table_(table), draft_(draft) {}
    [[nodiscard]] Stack stack(StackId id);
    [[nodiscard]] std::string type(StackId id) const;

   private:
    const StackTable& table_;
    symbols::Draft& draft_;
    std::unordered_map<CallId, uint32_t> frames_;
  };

 private:
  static constexpr size_t kMostWholeStacks = 200'000;

  /// Code that is generated at run time brings new names for ever.
  static constexpr size_t kMostNames = 500'000;

  struct Name {
    preload::SourceLanguage language;
    std::string function;
    std::string file;
  };
  using Calls = std::u32string;  // For its hash.
  struct Call {
    symbols::CodeAddress address;
    const Name* source = nullptr;
    uint32_t line = 0;
  };

  [[nodiscard]] Calls cut(std::span<const CallId> calls) const;

  std::vector<Call> calls_;
  std::map<symbols::CodeAddress, CallId> native_ids_;
  std::unordered_map<uint64_t, Name> names_;
  std::unordered_map<uint64_t, CallId> source_ids_;
  std::vector<const Calls*> stacks_;
  std::unordered_map<Calls, StackId> stack_ids_;
};

}  // namespace cowherd::analyse

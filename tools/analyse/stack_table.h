// Each distinct stack of a run, kept once.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "preload/records.h"
#include "tools/symbols/symbolizer.h"

namespace cowherd::analyse {

using CallId = uint32_t;
using StackId = uint32_t;
/// For a block that was recorded without a stack.
inline constexpr StackId kNoStack = UINT32_MAX;
inline constexpr StackId kEmptyStack = 0;

class StackTable {
 public:
  StackTable();

  [[nodiscard]] CallId intern(symbols::CodeAddress address);
  [[nodiscard]] CallId intern(preload::SourceLanguage language, std::string_view function,
                              std::string_view file, uint32_t line);
  /// Once the table is full, a new stack keeps only its innermost calls.
  [[nodiscard]] StackId intern(std::span<const CallId> calls);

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

  using SourceCall = std::tuple<preload::SourceLanguage, std::string, std::string, uint32_t>;
  using Calls = std::u32string;  // For its hash.
  struct Call {
    symbols::CodeAddress address;
    const SourceCall* source = nullptr;
  };

  std::vector<Call> calls_;
  std::map<symbols::CodeAddress, CallId> native_ids_;
  std::map<SourceCall, CallId> source_ids_;
  std::vector<const Calls*> stacks_;
  std::unordered_map<Calls, StackId> stack_ids_;
};

}  // namespace cowherd::analyse

// Unwinds the copy of a stack that the kernel took at a page fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tools/symbols/modules.h"

namespace cowherd::symbols {

struct StackCopy {
  uint64_t instruction_pointer = 0;
  uint64_t stack_pointer = 0;
  uint64_t frame_pointer = 0;
  uint64_t link_register = 0;        ///< AArch64 only.
  std::span<const std::byte> bytes;  ///< From the stack pointer up.
};

/// libdw reads the unwind tables. Each address's rule is kept, so a walk through known code
/// costs a look-up a frame.
class StackWalker {
 public:
  using Locate = std::function<std::optional<CodeAddress>(uintptr_t)>;

  StackWalker();
  ~StackWalker();

  /// Innermost first. It ends early where the copy or the tables do.
  [[nodiscard]] std::vector<CodeAddress> walk(StackCopy copy, const Locate& locate);

 private:
  struct Rule {
    bool from_frame_pointer = false;
    int64_t frame_offset = 0;
    // From the frame's address; empty when the register still holds the value.
    std::optional<int64_t> return_address;
    std::optional<int64_t> frame_pointer;
  };
  struct Tables;

  const std::optional<Rule>& rule_at(CodeAddress address);

  std::map<const Module*, std::unique_ptr<Tables>> tables_;
  std::map<CodeAddress, std::optional<Rule>> rules_;
};

}  // namespace cowherd::symbols

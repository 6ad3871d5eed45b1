#include "tools/symbols/stack_walker.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstring>

namespace cowherd::symbols {
namespace {

// Registers as DWARF numbers them.
#if defined(__x86_64__)
constexpr Dwarf_Word kFramePointer = 6;
constexpr Dwarf_Word kStackPointer = 7;
constexpr uint64_t kAddressMask = UINT64_MAX;
#else
constexpr Dwarf_Word kFramePointer = 29;
constexpr Dwarf_Word kStackPointer = 31;
constexpr uint64_t kAddressMask = (uint64_t{1} << 48) - 1;  // The rest may be a signature.
#endif

constexpr size_t kDeepestWalk = 64;

std::optional<int64_t> saved_at(Dwarf_Frame* frame, int number) {
  Dwarf_Op storage[3];
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, storage, &steps, &count) != 0 || count != 2 ||
      steps[0].atom != DW_OP_call_frame_cfa || steps[1].atom != DW_OP_plus_uconst) {
    return std::nullopt;
  }
  return static_cast<int64_t>(steps[1].number);
}

}  // namespace

struct StackWalker::Tables {
  explicit Tables(const Module& module)
      : elf(elf_begin(module.file.get(), ELF_C_READ_MMAP, nullptr), elf_end),
        frames(elf ? dwarf_getcfi_elf(elf.get()) : nullptr, dwarf_cfi_end) {}

  std::unique_ptr<Elf, int (*)(Elf*)> elf;
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> frames;
};

StackWalker::StackWalker() = default;
StackWalker::~StackWalker() = default;

const std::optional<StackWalker::Rule>& StackWalker::rule_at(CodeAddress address) {
  const auto [place, is_new] = rules_.try_emplace(address);
  if (!is_new || address.module == nullptr) return place->second;
  std::unique_ptr<Tables>& tables = tables_[address.module];
  if (!tables) tables = std::make_unique<Tables>(*address.module);
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(tables->frames.get(), address.offset, &frame) != 0) return place->second;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  Dwarf_Op* base = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &base, &count) == 0 && count == 1 && base->atom == DW_OP_bregx &&
      (base->number == kFramePointer || base->number == kStackPointer)) {
    place->second = {base->number == kFramePointer, static_cast<int64_t>(base->number2),
                     saved_at(frame, dwarf_frame_info(frame, nullptr, nullptr, nullptr)),
                     saved_at(frame, kFramePointer)};
  }
  return place->second;
}

std::vector<CodeAddress> StackWalker::walk(StackCopy copy, const Locate& locate) {
  const uint64_t bottom = copy.stack_pointer;
  const auto load = [&](uint64_t address, uint64_t& word) {
    const uint64_t offset = address - bottom;
    if (offset >= copy.bytes.size() || copy.bytes.size() - offset < sizeof word) return false;
    std::memcpy(&word, &copy.bytes[offset], sizeof word);
    return true;
  };
  std::vector<CodeAddress> calls;
  for (uint64_t address = copy.instruction_pointer; calls.size() < kDeepestWalk;) {
    const std::optional<CodeAddress> code = locate(address);
    if (!code) break;
    calls.push_back(*code);
    const std::optional<Rule>& rule = rule_at(*code);
    if (!rule) break;
    const uint64_t frame =
        (rule->from_frame_pointer ? copy.frame_pointer : copy.stack_pointer) + rule->frame_offset;
    address = std::exchange(copy.link_register, 0);
    if (rule->return_address && !load(frame + *rule->return_address, address)) break;
    if (rule->frame_pointer) load(frame + *rule->frame_pointer, copy.frame_pointer);
    if (address == 0) break;
    copy.stack_pointer = frame;
    address = (address & kAddressMask) - 1;
  }
  return calls;
}

}  // namespace cowherd::symbols

#include "tools/symbols/modules.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>
#include <sys/stat.h>

#include <algorithm>

namespace cowherd::symbols {
namespace {

std::vector<Module::Segment> read_segments(const os::Descriptor& file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ, nullptr),
                                                elf_end);
  std::vector<Module::Segment> segments;
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(elf.get(), index, &header) != nullptr; ++index) {
    if (header.p_type == PT_LOAD) {
      segments.push_back({header.p_offset, header.p_filesz, header.p_vaddr});
    }
  }
  return segments;
}

}  // namespace

const Module& Modules::open(const std::string& mapping_name) {
  struct stat status {};
  const bool is_file = stat(mapping_name.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  const auto [entry, is_new] = by_identity_.try_emplace(fmt::format(
      "{} {} {} {}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, mapping_name));
  Module& module = entry->second;
  if (is_new) module.path = mapping_name;
  if (is_new && is_file) {
    module.file = os::Descriptor(::open(mapping_name.c_str(), O_RDONLY | O_CLOEXEC));
    module.segments = read_segments(module.file);
  }
  return module;
}

CodeMap::CodeMap(Modules& modules, std::span<const kernel::Mapping> mappings) : modules_(&modules) {
  for (const kernel::Mapping& mapping : mappings) {
    if (mapping.executable) {
      ranges_.push_back({mapping.start, mapping.end, mapping.offset, mapping.name});
    }
  }
}

std::optional<CodeAddress> CodeMap::find(uintptr_t address) const {
  const auto range = std::ranges::upper_bound(ranges_, address, {}, &Range::end);
  if (range == ranges_.end() || address < range->start) return std::nullopt;
  if (!range->name.starts_with('/')) return CodeAddress{};
  if (range->module == nullptr) range->module = &modules_->open(range->name);
  const uint64_t in_file = address - range->start + range->file_offset;
  for (const Module::Segment& segment : range->module->segments) {
    if (in_file - segment.file_offset < segment.file_bytes) {
      return CodeAddress{range->module, in_file - segment.file_offset + segment.address};
    }
  }
  return CodeAddress{range->module, in_file};
}

}  // namespace cowherd::symbols

// Programs and libraries, and addresses in them that mean the same in every process.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "allocator/os/descriptor.h"
#include "tools/kernel/smaps.h"

namespace cowherd::symbols {

/// Its file is held open from the moment it is first seen, so that a deploy or a rebuild during
/// the run cannot put wrong names on it. One that was already replaced has no file.
struct Module {
  struct Segment {
    uint64_t file_offset;
    uint64_t file_bytes;
    uint64_t address;
  };

  std::string path;
  os::Descriptor file;
  std::vector<Segment> segments;
};

struct CodeAddress {
  const Module* module = nullptr;  ///< Null for code that is in no file, as a JIT's is.
  uint64_t offset = 0;             ///< As the module's own tables give it.

  // NOLINTNEXTLINE(modernize-use-nullptr): the check trips over the 0 that the compiler writes.
  auto operator<=>(const CodeAddress&) const = default;
};

/// Owns every module of a run. A module never changes, so other threads may read it.
class Modules {
 public:
  [[nodiscard]] const Module& open(const std::string& mapping_name);

 private:
  std::map<std::string, Module> by_identity_;
};

/// Where one process has its code.
class CodeMap {
 public:
  CodeMap() = default;
  CodeMap(Modules& modules, std::span<const kernel::Mapping> mappings);

  /// Empty when the address is not in executable memory.
  [[nodiscard]] std::optional<CodeAddress> find(uintptr_t address) const;

 private:
  struct Range {
    uintptr_t start;
    uintptr_t end;
    uint64_t file_offset;
    std::string name;
    mutable const Module* module = nullptr;  ///< Opened when first needed.
  };

  Modules* modules_ = nullptr;
  std::vector<Range> ranges_;
};

}  // namespace cowherd::symbols

// Names, lines and inlined calls for one module, from its own tables or a separate debug file.
#pragma once

#include <elfutils/libdwfl.h>

#include <map>
#include <memory>
#include <vector>

#include "tools/capture/capture.h"
#include "tools/symbols/modules.h"

namespace cowherd::symbols {

class DebugInfo {
 public:
  explicit DebugInfo(const Module& module);

  /// Innermost first, and at least one. Outside every known function, a frame has no name.
  [[nodiscard]] std::vector<Frame> frames_at(uint64_t offset);

 private:
  /// Lists of these are sorted by `start`.
  template <class Value>
  struct Span {
    uint64_t start;
    uint64_t end;
    Value value;
  };
  using Entries = std::vector<Span<Dwarf_Die>>;

  static void add_ranges(Entries& entries, Dwarf_Die entry);
  void read_symbols(Dwfl_Module* module);
  void read_units(Dwfl_Module* module);
  const Entries& functions_of(Dwarf_Die unit);

  const Module& module_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwarf_Addr bias_ = 0;
  std::vector<Span<const char*>> symbols_;
  Entries units_;
  std::map<Dwarf_Off, Entries> functions_by_unit_;
};

}  // namespace cowherd::symbols

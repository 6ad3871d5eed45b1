// libdw's own look-ups by address scan a whole table each time, take the nearest symbol even when
// the address is past its end, and need an index that Clang leaves out. So the tables are sorted
// here once.

#include "tools/symbols/debug_info.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <fcntl.h>

#include <algorithm>
#include <cstring>

namespace cowherd::symbols {
namespace {

constexpr Dwfl_Callbacks kCallbacks{.find_elf = dwfl_build_id_find_elf,
                                    .find_debuginfo = dwfl_standard_find_debuginfo,
                                    .section_address = dwfl_offline_section_address,
                                    .debuginfo_path = nullptr};

template <class Spans>
const typename Spans::value_type* find_span(const Spans& spans, uint64_t address) {
  const auto after = std::ranges::upper_bound(spans, address, {}, &Spans::value_type::start);
  return after != spans.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

/// Without the suffix of a symbol version, or of a compiler's clone such as `.cold`.
std::string demangled(const char* symbol) {
  std::string name(symbol, std::strcspn(symbol, "@"));
  for (const char* suffix : {".cold", ".constprop", ".isra", ".llvm", ".lto_priv", ".part"}) {
    name.resize(std::min(name.size(), name.find(suffix)));
  }
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

std::string name_of(Dwarf_Die entry) {
  for (const int kind : {DW_AT_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(&entry, kind, &attribute))) {
      return demangled(name);
    }
  }
  return {};
}

Dwarf_Word number_of(Dwarf_Die entry, int kind) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, kind, &attribute), &number);
  return number;
}

/// The calls that are inlined into `scope` at an address, outermost first.
std::vector<Dwarf_Die> inlined_calls(Dwarf_Die scope, Dwarf_Addr address) {
  std::vector<Dwarf_Die> calls;
  for (int status = dwarf_child(&scope, &scope); status == 0;) {
    const int tag = dwarf_tag(&scope);
    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        dwarf_haspc(&scope, address) > 0) {
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(scope);
      status = dwarf_child(&scope, &scope);
    } else {
      status = dwarf_siblingof(&scope, &scope);
    }
  }
  return calls;
}

void set_place(Frame& frame, const char* file, uint64_t line) {
  frame.file = file != nullptr ? file : "";
  frame.line = line;
}

}  // namespace

DebugInfo::DebugInfo(const Module& module)
    : module_(module), session_(dwfl_begin(&kCallbacks), dwfl_end) {
  os::Descriptor file(fcntl(module.file.get(), F_DUPFD_CLOEXEC, 0));
  const char* path = module.path.c_str();
  Dwfl_Module* reported =
      file ? dwfl_report_elf(session_.get(), path, path, file.get(), 0, true) : nullptr;
  if (reported == nullptr) return;
  file.release();
  dwfl_report_end(session_.get(), nullptr, nullptr);
  read_symbols(reported);
  read_units(reported);
}

void DebugInfo::add_ranges(Entries& entries, Dwarf_Die entry) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    // Code that the linker dropped is left at address 0.
    if (start != 0 && start < end) entries.push_back({start, end, entry});
  }
}

void DebugInfo::read_symbols(Dwfl_Module* module) {
  for (int index = dwfl_module_getsymtab(module) - 1; index > 0; --index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size != 0) {
      symbols_.push_back({address, address + symbol.st_size, name});
    }
  }
  // Of several names for one function the last is found: `strdup` rather than `__GI___strdup`.
  std::ranges::sort(symbols_, [](const auto& left, const auto& right) {
    return left.start != right.start ? left.start < right.start
                                     : std::strlen(left.value) > std::strlen(right.value);
  });
}

void DebugInfo::read_units(Dwfl_Module* module) {
  Dwarf* dwarf = dwfl_module_getdwarf(module, &bias_);
  Dwarf_Die entry;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
    add_ranges(units_, entry);
  }
  std::ranges::sort(units_, {}, &Span<Dwarf_Die>::start);
}

const DebugInfo::Entries& DebugInfo::functions_of(Dwarf_Die unit) {
  const auto [place, is_new] = functions_by_unit_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    const auto add = [](Dwarf_Die* function, void* entries) -> int {
      add_ranges(*static_cast<Entries*>(entries), *function);
      return DWARF_CB_OK;
    };
    dwarf_getfuncs(&unit, add, &place->second, 0);
    std::ranges::sort(place->second, {}, &Span<Dwarf_Die>::start);
  }
  return place->second;
}

std::vector<Frame> DebugInfo::frames_at(uint64_t offset) {
  std::vector<Frame> frames{{.module = module_.path, .offset = offset}};
  if (const auto* symbol = find_span(symbols_, offset)) {
    frames[0].function = demangled(symbol->value);
  }
  const Dwarf_Addr address = offset - bias_;
  const auto* covering = find_span(units_, address);
  if (covering == nullptr) return frames;

  // Each inlined call says where its caller is; the line table says where the innermost is.
  Dwarf_Die unit = covering->value;
  if (const auto* function = find_span(functions_of(unit), address)) {
    if (frames[0].function.empty()) frames[0].function = name_of(function->value);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    for (const Dwarf_Die& call : inlined_calls(function->value, address)) {
      set_place(frames.back(),
                dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr),
                number_of(call, DW_AT_call_line));
      frames.push_back({.function = name_of(call), .module = module_.path, .offset = offset});
    }
  }
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  if (int line = 0; dwarf_lineno(row, &line) == 0) {
    set_place(frames.back(), dwarf_linesrc(row, nullptr, nullptr), line);
  }
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace cowherd::symbols

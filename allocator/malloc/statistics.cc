// The heap's totals, through glibc's functions for them and at exit.

#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "allocator/malloc/blocks.h"

namespace cowherd::dropin {
namespace {

size_t free_bytes(const Usage& usage) { return usage.holes + usage.sealed_holes + usage.retained; }

template <typename Info>
Info summary() {
  using Field = decltype(Info::arena);
  const Usage usage = heap::usage();
  Info info{};
  info.arena = static_cast<Field>(usage.allocated + free_bytes(usage));
  info.uordblks = static_cast<Field>(usage.allocated);
  info.fordblks = static_cast<Field>(free_bytes(usage));
  info.fsmblks = static_cast<Field>(usage.sealed_holes);
  info.keepcost = static_cast<Field>(usage.retained);
  return info;
}

void print_usage() {
  const Usage usage = heap::usage();
  dprintf(STDERR_FILENO,
          "cowherd malloc: pid=%d allocated=%zu holes=%zu sealed_holes=%zu retained=%zu "
          "mapped=%zu page_size=%zu\n",
          getpid(), usage.allocated, usage.holes, usage.sealed_holes, usage.retained, usage.mapped,
          heap::ready() ? page_map.page_size() : 0);
}

[[gnu::destructor]] void print_usage_if_asked() {
  const char* setting = secure_getenv("COWHERD_MALLOC_STATS");
  if (setting == nullptr) return;
  for (const char* off : {"", "0", "off", "no", "false"}) {
    if (strcasecmp(setting, off) == 0) return;
  }
  print_usage();
}

}  // namespace
}  // namespace cowherd::dropin

extern "C" {

COWHERD_EXPORT struct mallinfo2 mallinfo2() noexcept {
  return cowherd::dropin::summary<struct mallinfo2>();
}

COWHERD_EXPORT struct mallinfo mallinfo() noexcept {
  return cowherd::dropin::summary<struct mallinfo>();
}

COWHERD_EXPORT void malloc_stats() noexcept { cowherd::dropin::print_usage(); }

COWHERD_EXPORT int malloc_info(int options, FILE* stream) noexcept {
  if (options != 0) return EINVAL;
  const auto info = cowherd::dropin::summary<struct mallinfo2>();
  std::fprintf(stream,
               "<malloc version=\"1\">\n<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n"
               "<system type=\"current\" size=\"%zu\"/>\n</malloc>\n",
               info.fordblks, info.arena);
  return 0;
}

}  // extern "C"

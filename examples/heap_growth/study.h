// What the three programs share: strings on the heap, and the report that each ends with.
#pragma once

#include <cowherd/gc.hpp>
#include <cstdio>
#include <cstring>
#include <exception>
#include <fstream>
#include <string>
#include <string_view>

enum class Kind : uint32_t { kString, kInteger, kReal, kBoolean, kArray, kDictionary };

struct Value {
  Kind kind;
  using References = cow::References<>;
};

/// Its characters follow it.
struct String : Value {
  uint32_t size;

  static String* make(cow::Thread& thread, std::string_view text) {
    if (text.size() > UINT32_MAX) throw std::length_error("a string is longer than 4 GiB");
    auto* string = cow::make_with_tail<String>(thread, text.size(), Value{Kind::kString},
                                               static_cast<uint32_t>(text.size()));
    text.copy(reinterpret_cast<char*>(string + 1), text.size());
    return string;
  }
  [[nodiscard]] std::string_view view() const {
    return {reinterpret_cast<const char*>(this + 1), size};
  }
};

inline double resident_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmRSS:";) continue;
  double kib = 0;
  status >> kib;
  return kib * 1024 / 1e6;
}

inline void print_heap(const char* moment, cow_heap* heap) {
  const cow_stats stats = cow_heap_stats(heap);
  const auto bytes = static_cast<double>(stats.heap_bytes);
  const double free_share = 1 - static_cast<double>(stats.heap_live_bytes) / bytes;
  std::printf("%-6s %8.2f %11ju %7.1f %6ju %12ju %12.2f\n", moment, bytes / 1e6,
              uintmax_t{stats.heap_live_slots}, 100 * free_share,
              uintmax_t{stats.heap_bytes / stats.heap_page_size}, uintmax_t{stats.count},
              resident_megabytes());
}

/// Runs `program` on a heap with the settings of the environment, and reports on the heap before
/// and after a final collection. What the program returns stays alive.
template <typename Program>
int study(Program program) try {
  const cow::Heap heap;
  cow::Thread thread(heap);
  const cow::Root result(heap, program(heap, thread));
  std::printf("        heap MB  used slots  free %%  pages  collections  resident MB\n");
  print_heap("before", heap);
  cow_collect(thread, COW_MAJOR);
  print_heap("after", heap);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

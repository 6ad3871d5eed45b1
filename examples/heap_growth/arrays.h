// One round of the two array programs.
#pragma once

#include <charconv>

#include "examples/heap_growth/study.h"

using Strings = cow::Array<cow::Field<String>>;

inline constexpr size_t kRounds = 20;
inline constexpr size_t kItemsPerStep = 50'000;

/// Fills an array with new strings, and returns its middle one. The rest becomes garbage, so each
/// round leaves a single survivor that keeps a page from being empty.
[[gnu::noinline]] inline String* middle_of_new_array(cow::Thread& thread, size_t size) {
  Strings& items = *Strings::make(thread, size);
  char text[32] = "item number ";
  for (size_t index = 0; index < size; ++index) {
    const char* end = std::to_chars(text + 12, std::end(text), index).ptr;
    items[index] = String::make(thread, {text, end});
  }
  return items[size / 2];
}

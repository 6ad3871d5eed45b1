// Ever larger arrays of strings, from 50,000 items to a million.
#include "examples/heap_growth/arrays.h"

int main() {
  return study([](cow_heap* /*heap*/, cow::Thread& thread) {
    Strings* kept = Strings::make(thread, kRounds);
    for (size_t round = 0; round < kRounds; ++round) {
      (*kept)[round] = middle_of_new_array(thread, (round + 1) * kItemsPerStep);
    }
    return kept;
  });
}

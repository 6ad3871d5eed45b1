// Ever smaller arrays of strings, from a million items to 50,000.
#include "examples/heap_growth/arrays.h"

int main() {
  return study([](cow_heap* /*heap*/, cow::Thread& thread) {
    Strings* kept = Strings::make(thread, kRounds);
    for (size_t round = 0; round < kRounds; ++round) {
      (*kept)[round] = middle_of_new_array(thread, (kRounds - round) * kItemsPerStep);
    }
    return kept;
  });
}

#include "collector/profiling.h"

#include <dlfcn.h>
#include <pthread.h>

namespace cowherd::gc::profiling {

constinit const cowherd_profiler_hooks* hooks = nullptr;

void connect() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    if (void* symbol = dlsym(RTLD_DEFAULT, COWHERD_PROFILER_HOOKS_SYMBOL)) {
      hooks = reinterpret_cast<decltype(&cowherd_profiler_hooks_v1)>(symbol)();
    } else {
      dlerror();  // The host must not find an error of ours there.
    }
  });
}

void freeing_all(const Space& space) {
  if (hooks == nullptr) return;
  space.for_each_block([](const Block& block) {
    for (size_t word = 0; word < block.word_count(); ++word) freeing(block, word, block.bits[word]);
  });
}

}  // namespace cowherd::gc::profiling

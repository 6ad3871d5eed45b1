// The definitions that the shim's own hide: those of libc, or of a library preloaded after it.
#pragma once

#include <dlfcn.h>

#include <cstdint>

/// Marks a function that takes the place of its namesake in the program.
#define COWHERD_HOOK [[gnu::visibility("default")]]

/// The code that called the current function.
#define COWHERD_CALLER reinterpret_cast<uintptr_t>(__builtin_return_address(0))

namespace cowherd::preload {

template <class Signature>
class Next;

/// Looked up on first use, since hooks run before any constructor.
template <class Result, class... Arguments>
class Next<Result(Arguments...)> {
 public:
  using Function = Result (*)(Arguments...);

  constexpr explicit Next(const char* name) : name_(name) {}

  Result operator()(Arguments... arguments) {
    const Function known = __atomic_load_n(&function_, __ATOMIC_RELAXED);
    if (known == nullptr) [[unlikely]] {
      return find_and_call(arguments...);
    }
    return known(arguments...);
  }

  /// dlsym takes a lock, so what a signal handler or a vfork child may call is found at start-up.
  Function find() {
    const auto found = reinterpret_cast<Function>(dlsym(RTLD_NEXT, name_));
    __atomic_store_n(&function_, found, __ATOMIC_RELAXED);
    return found;
  }

 private:
  [[gnu::noinline, gnu::cold]] Result find_and_call(Arguments... arguments) {
    return find()(arguments...);
  }

  Function function_ = nullptr;
  const char* name_;
};

/// The loaded object that holds an address, or null. It takes no lock.
inline link_map* object_at(uintptr_t address) {
  dl_find_object found;
  return _dl_find_object(reinterpret_cast<void*>(address), &found) == 0 ? found.dlfo_link_map
                                                                        : nullptr;
}

template <class Function>
link_map* object_of(Function* function) {
  return object_at(reinterpret_cast<uintptr_t>(function));
}

/// Whether the program's calls of `name` reach the shim, or a definition of its own.
inline bool reaches_shim(const char* name) {
  return object_of(dlsym(RTLD_DEFAULT, name)) == object_of(&reaches_shim);
}

}  // namespace cowherd::preload

// The definitions that the shim's own hide: those of libc, or of a library preloaded after it.
#pragma once

#include <dlfcn.h>

#include <cstdint>

/// Marks a function that takes the place of its namesake in the program.
#define COWHERD_HOOK [[gnu::visibility("default")]]

/// Begins the definition of a Next, and puts it where find_next() looks.
#define COWHERD_NEXT [[gnu::section("cowherd_next"), gnu::used]] constinit

/// The code that called the current function.
#define COWHERD_CALLER reinterpret_cast<uintptr_t>(__builtin_return_address(0))

namespace cowherd::preload {

struct alignas(16) NextSymbol {
  const char* name;
  void* address = nullptr;
};

enum class Linkage { kC, kCxx };

/// All are looked up together and early, because dlsym takes a lock and clears the program's
/// dlerror(). Those of C come first: they all exist, and a failing look-up calls malloc and free.
[[gnu::cold]] void find_next(Linkage linkage);

template <class Signature>
struct Next;

template <class Result, class... Arguments>
struct Next<Result(Arguments...)> : NextSymbol {
  constexpr explicit Next(const char* symbol) : NextSymbol{symbol} {}

  Result operator()(Arguments... arguments) {
    if (address == nullptr) [[unlikely]] {
      return find_and_call(arguments...);
    }
    return reinterpret_cast<Result (*)(Arguments...)>(address)(arguments...);
  }

 private:
  /// Hooks may run before any constructor.
  [[gnu::noinline, gnu::cold]] Result find_and_call(Arguments... arguments) {
    find_next(Linkage::kC);
    return reinterpret_cast<Result (*)(Arguments...)>(address)(arguments...);
  }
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
bool reaches_shim(const char* name);
/// The same, for every operator new and delete.
bool operators_reach_shim();

}  // namespace cowherd::preload

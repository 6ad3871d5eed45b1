// Only a C++ library can run the new-handler and throw, and code in this project's preloads links
// none. So an operator new that fails hands the call to the host's.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

#include "allocator/os/fatal.h"

namespace cowherd::os {

/// The next definition of a mangled name. A C program may have opened its C++ library privately.
[[gnu::cold]] inline void* find_host_operator(const char* name) {
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  for (const char* library_name : {"libstdc++.so.6", "libc++.so.1"}) {
    if (void* library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD)) return dlsym(library, name);
  }
  fatal("operator new is out of memory, and no C++ library is loaded to say so");
}

}  // namespace cowherd::os

#include "collector/last_error.h"

#include <cowherd/gc.h>

#include <cstdarg>
#include <cstdio>

namespace {
thread_local char message[256];
}

bool cowherd::gc::fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return false;
}

const char* cow_last_error() { return message; }

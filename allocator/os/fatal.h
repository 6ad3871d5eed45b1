// Ending the process with a message, from code that may not allocate.
#pragma once

namespace cowherd::os {

/// Prints "cowherd: " and the message on stderr, then aborts.
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void fatal(const char* format, ...);

}  // namespace cowherd::os

/// Checked in every build: for slow paths and verify().
#define COWHERD_CHECK(condition)                     \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? static_cast<void>(0)                        \
       : ::cowherd::os::fatal("%s:%d: broken invariant: %s", __FILE_NAME__, __LINE__, #condition))

/// Checked in debug and sanitizer builds: for fast paths.
#ifdef NDEBUG
#define COWHERD_ASSERT(condition) static_cast<void>(sizeof(static_cast<bool>(condition)))
#else
#define COWHERD_ASSERT(condition) COWHERD_CHECK(condition)
#endif

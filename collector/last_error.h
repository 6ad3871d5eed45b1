// The message behind cow_last_error().
#pragma once

namespace cowherd::gc {

/// Sets this thread's message. Returns false, for the caller to pass on.
[[gnu::format(printf, 1, 2)]] bool fail(const char* format, ...);

}  // namespace cowherd::gc

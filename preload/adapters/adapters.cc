#include "preload/adapters/adapters.h"

#include <atomic>
#include <cstdarg>
#include <cstring>

#include "allocator/os/keep_errno.h"
#include "preload/channel.h"

namespace cowherd::preload::adapters {
namespace {

struct Search {
  const Interpreter& interpreter;
  std::atomic<bool> is_open = false;  ///< Whoever clears this may call `find`.
  std::atomic<bool> walks = false;
};

constinit Search searches[] = {{kPython}, {kRuby}};
constinit std::atomic<bool> is_started = false;

void walk_all(SourceStack& stack) {
  for (const Search& search : searches) {
    if (search.walks.load(std::memory_order_acquire)) search.interpreter.walk(stack);
  }
}

Finding look_in(void* library, Search& search) {
  const Finding finding = search.interpreter.find(Symbols(library));
  if (finding == Finding::kSupported) {
    search.walks = true;
    recorder::set_source_walker(walk_all);
  }
  return finding;
}

}  // namespace

void start() {
  is_started = true;
  for (Search& search : searches)
    search.is_open = look_in(RTLD_DEFAULT, search) == Finding::kAbsent;
}

bool are_started() { return is_started; }

void notice(const link_map* library) {
  if (library == nullptr) return;
  for (Search& search : searches) {
    if (!search.is_open || std::strstr(library->l_name, search.interpreter.library) == nullptr ||
        !search.is_open.exchange(false)) {
      continue;
    }
    const recorder::Pause pause;
    const os::KeepErrno keep;
    // The handle is never closed, so the adapter's pointers into the library stay good.
    if (void* handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD)) look_in(handle, search);
    dlerror();
  }
}

void record_event(TimelineEvent event) {
  channel::send({.kind = Kind::kEvent, .detail = static_cast<uint8_t>(event)});
}

void announce_shutdown() {
  if (channel::is_own()) channel::send_and_wait({.kind = Kind::kShutdown});
}

void say(Kind kind, const char* format, ...) {
  const os::KeepErrno keep;
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  const std::span bytes = std::as_bytes(std::span(text, std::strlen(text)));
  channel::send({.kind = kind, .size = bytes.size()}, bytes);
}

}  // namespace cowherd::preload::adapters

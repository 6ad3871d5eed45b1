// CPython's adapter: finding the interpreter, and knowing when it may be looked at.

#include <cstdio>

#include "preload/adapters/python_frames.h"
#include "preload/adapters/python_free_lists.h"
#include "preload/adapters/python_heap.h"

namespace cowherd::preload::adapters {
namespace python {
namespace {

constinit struct {
  void* (*running_thread)();
  void* (*first_state_of_thread)();
} api{};
constinit int minor_version = 0;

/// Null unless this thread holds the interpreter's lock.
void* own_thread_state() {
  void* running = api.running_thread();
  if (running == nullptr || minor_version > 11 || is_in_heap_hook()) return running;
  // Until 3.12 it is that of whichever thread has the lock.
  return running == api.first_state_of_thread() ? running : nullptr;
}

void walk(SourceStack& stack) {
  const void* thread = own_thread_state();
  if (thread == nullptr) return;
  if (hook_heap()) see_past_free_lists(thread);
  add_frames(thread, stack);
}

Finding find(Symbols symbols) {
  const char* (*version)() = nullptr;
  int major = 0;
  int patch = 0;
  if (!symbols.bind(version, "Py_GetVersion") ||
      std::sscanf(version(), "%d.%d.%d", &major, &minor_version, &patch) != 3) {
    return Finding::kAbsent;
  }
  say(Kind::kRuntime, "python %d.%d.%d", major, minor_version, patch);
  // 3.11.0 takes a frame apart while it is still on the stack.
  if (major == 3 && (minor_version != 11 || patch != 0) && bind_frames(symbols, minor_version) &&
      (symbols.bind(api.running_thread, "PyThreadState_GetUnchecked") ||
       symbols.bind(api.running_thread, "_PyThreadState_UncheckedGet")) &&
      symbols.bind(api.first_state_of_thread, "PyGILState_GetThisThreadState") &&
      bind_heap(symbols) && bind_free_lists(symbols, minor_version)) {
    return Finding::kSupported;
  }
  say(Kind::kNote,
      "sites in this Python %d.%d.%d are native stacks: source lines need CPython 3.11.1 to 3.15, "
      "built with the GIL",
      major, minor_version, patch);
  return Finding::kUnsupported;
}

}  // namespace
}  // namespace python

constinit const Interpreter kPython{"libpython", python::find, python::walk};

}  // namespace cowherd::preload::adapters

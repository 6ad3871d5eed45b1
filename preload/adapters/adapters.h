// Adapters let the recorder see inside a language runtime: the objects in its own heap, and the
// source lines that made them. Each finds its runtime by its symbols, and links to nothing.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include "preload/next.h"
#include "preload/recorder.h"
#include "preload/source_stack.h"

namespace cowherd::preload::adapters {

/// Looks for runtimes among what is loaded. Until this is called, no adapter does anything.
void start();
[[nodiscard]] bool are_started();

/// For a library that has just mapped memory, as an interpreter does when it starts. This finds
/// those that came by dlopen.
void notice(const link_map* library);

/// The symbols of a loaded library, or of the whole program.
class Symbols {
 public:
  explicit Symbols(void* handle) : handle_(handle) {}

  [[nodiscard]] bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }

  template <class Target>
  bool bind(Target*& target, const char* name) const {
    target = reinterpret_cast<Target*>(dlsym(handle_, name));
    return target != nullptr;
  }

 private:
  void* handle_;
};

enum class Finding { kAbsent, kUnsupported, kSupported };

struct Interpreter {
  /// How its library's file name begins.
  const char* library;
  /// Binds to the runtime, which may not have started yet, and calls nothing that needs it to have.
  Finding (*find)(Symbols symbols);
  /// Runs at each sample, inside any allocator and on any thread, so it must find out for itself
  /// whether the runtime can be looked at. The first time that it can, it also hooks the heap.
  void (*walk)(SourceStack& stack);
};

extern const Interpreter kPython;
extern const Interpreter kRuby;

// For the adapters' own use.

/// Tells `cowherd` the runtime's name and version (Kind::kRuntime), or a line for the report
/// (Kind::kNote).
[[gnu::format(printf, 2, 3)]] void say(Kind kind, const char* format, ...);

void record_event(TimelineEvent event);

/// An interpreter that exits frees every object, and so would seem to have written to them all.
void announce_shutdown();

/// A field of a structure whose definition belongs to the runtime.
template <class Field>
Field& field_at(const void* structure, size_t offset) {
  return *reinterpret_cast<Field*>(reinterpret_cast<uintptr_t>(structure) + offset);
}

}  // namespace cowherd::preload::adapters

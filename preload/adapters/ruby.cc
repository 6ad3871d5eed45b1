// Ruby. Objects in its heap pages are seen through its allocation events, and their payloads by
// malloc. Ruby's lock guards everything here but `stage`.

#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "allocator/os/keep_errno.h"
#include "allocator/os/memory.h"
#include "preload/adapters/ruby_api.h"

namespace cowherd::preload::adapters {
namespace ruby {
namespace {

constexpr uint32_t kObjectMade = 0x100000;
constexpr uint32_t kObjectFreed = 0x200000;
constexpr int kSafeHookWithRawEvent = 1 | 4;
constexpr size_t kOnlySlotBytes = 40;
constexpr Value kKindMask = 0x1f;
constexpr Value kKindData = 0x0c;
constexpr Value kKindZombie = 0x1d;

enum class Stage { kBooting, kAboutToHook, kHooked, kStopped };

constinit Api api{};
constinit std::atomic<Stage> stage = Stage::kBooting;
/// Every recorded object lies between these.
constinit Value lowest = UINTPTR_MAX;
constinit Value highest = 0;

Value kind_of(Value object) { return *reinterpret_cast<const Value*>(object) & kKindMask; }

recorder::Block slot_of(Value object) {
  return {object, api.slot_size != nullptr ? api.slot_size(object) : kOnlySlotBytes};
}

void widen_bounds(Value object) {
  lowest = std::min(lowest, object);
  highest = std::max(highest, object);
}

template <class Visit>
void for_each_recorded(Visit visit) {
  recorder::recorded_objects().for_each_near(lowest, highest, visit);
}

bool is_ractor(Value object) {
  const Value its_class = reinterpret_cast<const Value*>(object)[1];
  return kind_of(object) == kKindData && its_class != 0 &&
         api.is_kind_of(object, *api.ractor_class) != 0;
}

/// Ruby first finishes any sweep, so each slot is either free or alive.
template <class Visit>
void for_each_slot(Visit visit) {
  api.each_page(
      [](void* start, void* end, size_t bytes, void* data) {
        for (Value slot = address_of(start); slot < address_of(end); slot += bytes) {
          (*static_cast<Visit*>(data))(recorder::Block{slot, bytes});
        }
        return 0;
      },
      &visit);
}

void on_made(Value, void* event);

void on_freed(Value, void* event) {
  const Value object = api.object_of_event(event);
  if (recorder::is_tracked(Level::kObject, object)) [[unlikely]] {
    recorder::record_release(Level::kObject, slot_of(object));
  }
}

/// An allocation hook crashes some Rubies when a second Ractor runs, and slows the others severely.
[[gnu::cold]] void stop_for_ractor() {
  stage = Stage::kStopped;
  api.remove_hook(on_made);
  api.remove_hook(on_freed);
  for_each_recorded([](Value object) { recorder::record_release(Level::kObject, {object, 0}); });
  say(Kind::kNote,
      "a Ractor was started, which Ruby's allocation events do not allow: from then on, that "
      "process's sites are native stacks");
}

void on_made(Value, void* event) {
  const Value object = api.object_of_event(event);
  const recorder::Block slot = slot_of(object);
  if (recorder::wants(slot)) [[unlikely]] {
    widen_bounds(object);
    recorder::record_allocation(Level::kObject, slot, COWHERD_CALLER);
  }
  if (is_ractor(object)) [[unlikely]] {
    stop_for_ractor();
  }
}

/// Causes need every object on a selected page, even one that came there unseen.
void adopt_unseen_objects(void* /*unused*/ = nullptr) {
  if (stage != Stage::kHooked) return;
  for_each_slot([](recorder::Block slot) {
    if (!recorder::overlaps_selected_page(slot)) return;
    if (const Value kind = kind_of(slot.address); kind == 0 || kind >= kKindZombie) return;
    widen_bounds(slot.address);
    recorder::record_present(Level::kObject, slot);
  });
}

/// Ruby calls this while it updates references, when each old slot leads to its object's new one.
void follow_moves(void* /*unused*/) {
  if (stage != Stage::kHooked) return;
  const os::KeepErrno keep;
  const size_t page_bytes = getpagesize();
  for_each_recorded([&, mapped_page = uintptr_t{0}](Value object) mutable {
    // Ruby drops events that occur inside another tool's hook, so a page may have gone unnoticed.
    if (const uintptr_t page = align_down(object, page_bytes); page != mapped_page) {
      if (unsigned char resident; mincore(reinterpret_cast<void*>(page), 1, &resident) != 0) {
        return recorder::record_release(Level::kObject, {object, 0});
      }
      mapped_page = page;
    }
    const Value destination = api.location(object);
    if (destination == object) return;
    widen_bounds(destination);
    const size_t bytes = std::min(slot_of(object).size, slot_of(destination).size);
    recorder::record_move(Level::kObject, {object, bytes}, destination);
  });
  record_event(TimelineEvent::kCompaction);
  api.postpone(0, adopt_unseen_objects, nullptr);
}

/// Runs where Ruby checks for interrupts, and so may allocate.
void hook(void* /*unused*/) {
  static constinit Api::DataType follower{"cowherd", {}, follow_moves, {}};
  size_t ractors = 0;
  for_each_slot([&](recorder::Block slot) { ractors += is_ractor(slot.address) ? 1 : 0; });
  if (ractors > 1) return stop_for_ractor();
  // Being registered first this runs last, just before Ruby starts to take itself apart.
  api.at_exit(
      [](Value) {
        stage = Stage::kStopped;
        announce_shutdown();
      },
      0);
  api.keep(api.wrap_data(0, &follower, &follower));
  api.add_hook(on_made, kObjectMade, 0, kSafeHookWithRawEvent);
  api.add_hook(on_freed, kObjectFreed, 0, kSafeHookWithRawEvent);
  stage = Stage::kHooked;
  adopt_unseen_objects();
}

std::string_view text_of(Value string) {
  return is_object(string) ? api.string_bytes(&string) : "";
}

/// `innermost_file` is that of the innermost frame that is Ruby code.
void add_frames(SourceStack& stack, const char* innermost_file) {
  Value frames[kDeepestSource];
  int lines[kDeepestSource];
  const int depth = api.profile_frames(0, kDeepestSource, frames, lines);
  for (int at = 0; at < depth; ++at) {
    const Value path = api.frame_path(frames[at]);
    if (!is_object(path)) {
      stack.add(SourceLanguage::kRuby, text_of(api.frame_method(frames[at])), {}, 0);
      continue;
    }
    // Code given to eval, such as a template, is reported as the method whose binding it has.
    std::string_view file = text_of(path);
    if (innermost_file != nullptr) {
      file = std::exchange(innermost_file, nullptr);
    } else if (const Value first = api.frame_first_line(frames[at]);
               lines[at] > 0 && first % 2 == 1 && lines[at] < static_cast<intptr_t>(first) / 2) {
      file = "(eval)";
    }
    stack.add(SourceLanguage::kRuby, text_of(api.frame_label(frames[at])), file, lines[at]);
  }
}

void walk(SourceStack& stack) {
  const Stage now = stage;
  // Complex is among the last classes to be defined, well after threads have been set up.
  if (now == Stage::kStopped || *api.complex_class == 0) return;
  if (api.has_lock() == 0 || api.is_collecting() != 0) return;
  // It is null on a thread that is starting or ending, and has no frames to read.
  const char* file = api.source_file();
  if (file == nullptr) return;
  if (now == Stage::kBooting && api.postpone(0, hook, nullptr) != 0) stage = Stage::kAboutToHook;
  add_frames(stack, file);
}

Finding find(Symbols symbols) {
  const char* text = nullptr;
  std::pair<int, int> version;
  if (!symbols.bind(text, "ruby_version") || !symbols.has("ruby_init") ||
      std::sscanf(text, "%d.%d", &version.first, &version.second) != 2) {
    return Finding::kAbsent;
  }
  say(Kind::kRuntime, "ruby %s", text);
  if (version >= std::pair(3, 1) && version <= std::pair(4, 0) && api.bind(symbols)) {
    return Finding::kSupported;
  }
  say(Kind::kNote, "sites in Ruby %s are native stacks: source lines need Ruby 3.1 to 4.0", text);
  return Finding::kUnsupported;
}

}  // namespace
}  // namespace ruby

constinit const Interpreter kRuby{"libruby", ruby::find, ruby::walk};

}  // namespace cowherd::preload::adapters

// libgc's functions that allocate, free, and ask about an object.
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "allocator/os/fatal.h"
#include "collector/boehm/heap.h"

using namespace cowherd;
using namespace cowherd::gc;
using namespace cowherd::gc::boehm;

namespace {

void print_warning(const char* format, uintptr_t argument) {
  std::fprintf(stderr, format, argument);
}

constinit std::atomic<WarningFunction> warn = print_warning;

/// Too large a request stays too large.
size_t slot_bytes(size_t bytes) {
  return std::max(kGranule, align_down(std::min(bytes, SIZE_MAX / 2) + padding, kGranule));
}

[[gnu::noinline]] void* allocate_slowly(Kind kind, size_t bytes) {
  Heap& started = heap();  // It settles the padding.
  if (void* object = started.allocate(kind, slot_bytes(bytes))) return object;
  warn.load()("GC Warning: out of memory for an object of %lu bytes\n", bytes);
  return GC_oom_fn(bytes);
}

[[gnu::noinline]] void* leave_fast_path(Thread& self, Kind kind, size_t bytes) {
  self.end_allocating();
  return allocate_slowly(kind, bytes);
}

[[gnu::always_inline]] inline void* allocate(Kind kind, size_t bytes) {
  Thread* self = this_thread;
  if (self == nullptr || bytes >= Supply::kLargestQuick) [[unlikely]] {
    return allocate_slowly(kind, bytes);
  }
  self->begin_allocating();
  void* object = self->take_quickly(kind, align_down(bytes + padding, kGranule));
  if (object == nullptr) [[unlikely]] {
    return leave_fast_path(*self, kind, bytes);
  }
  return self->end_allocating(object);
}

void release(Block& block, void* object) {
  Thread* self = this_thread;
  // Linking an object into a list would copy a page that is shared.
  if (self == nullptr || block.bin == nullptr || kind_of(block) >= kPlainKinds || block.sealed()) {
    return heap().free(block, object);
  }
  self->begin_allocating();
  self->put_back(block, object);
  self->end_allocating();
}

Slot object_at(const void* address) { return heap().space().slot_at(address_of(address)); }

Block& block_of(const char* caller, const void* object) {
  Block* block = heap().space().find(address_of(object));
  if (block == nullptr) os::fatal("%s: %p is not an object of the collector's", caller, object);
  return *block;
}

char* copy_text(const char* text, size_t length) {
  auto* copy = static_cast<char*>(allocate(kAtomic, length + 1));
  if (copy == nullptr) {
    errno = ENOMEM;
    return nullptr;
  }
  copy[length] = '\0';
  return static_cast<char*>(std::memcpy(copy, text, length));
}

}  // namespace

OutOfMemoryFunction GC_oom_fn = [](size_t) -> void* { return nullptr; };

GC_EXPORT void GC_set_oom_fn(OutOfMemoryFunction function) { GC_oom_fn = function; }
GC_EXPORT OutOfMemoryFunction GC_get_oom_fn() { return GC_oom_fn; }
GC_EXPORT void GC_set_warn_proc(WarningFunction function) { warn = function; }
GC_EXPORT WarningFunction GC_get_warn_proc() { return warn; }
GC_EXPORT void GC_ignore_warn_proc(const char* /*format*/, uintptr_t /*argument*/) {}
GC_EXPORT void GC_abort_on_oom() { os::fatal("the collector is out of memory"); }

GC_EXPORT void* GC_malloc(size_t bytes) { return allocate(kNormal, bytes); }
GC_EXPORT void* GC_malloc_atomic(size_t bytes) { return allocate(kAtomic, bytes); }
GC_EXPORT void* GC_malloc_uncollectable(size_t bytes) { return allocate(kUncollectable, bytes); }
GC_EXPORT void* GC_malloc_atomic_uncollectable(size_t bytes) {
  return allocate(kAtomicUncollectable, bytes);
}
GC_EXPORT void* GC_generic_malloc(size_t bytes, Kind kind) { return allocate(kind, bytes); }
GC_EXPORT void* GC_malloc_kind(size_t bytes, Kind kind) { return allocate(kind, bytes); }
// The caller's promise to point near the start only permits what is never needed here.
GC_EXPORT void* GC_malloc_ignore_off_page(size_t bytes) { return GC_malloc(bytes); }
GC_EXPORT void* GC_malloc_atomic_ignore_off_page(size_t bytes) { return GC_malloc_atomic(bytes); }

GC_EXPORT void* GC_malloc_explicitly_typed(size_t bytes, Descriptor descriptor) {
  heap();
  // The descriptor's word also does the job of any byte past the end.
  const size_t spared = padding - (kGranule - 1);
  void* object = allocate(kTyped, std::min(bytes, SIZE_MAX / 2) + kWordBytes - spared);
  if (const Slot slot = object_at(object)) {
    store(field_at(slot.address() + slot.block->slot_size - kWordBytes), descriptor);
  }
  return object;
}

GC_EXPORT void GC_generic_malloc_many(size_t bytes, Kind kind, void** list) {
  bytes = std::max(kGranule, align_up(std::min(bytes, SIZE_MAX / 2), kGranule));
  void* first = heap().allocate(kind, bytes);
  Thread* self = this_thread;
  // No collection may come before the list is stored, since atomic objects' links are not traced.
  if (self != nullptr) self->begin_allocating();
  if (first != nullptr) {
    store(first, self != nullptr ? address_of(self->take_list(kind, bytes)) : 0);
  }
  *list = first;
  if (self != nullptr) self->end_allocating();
}

GC_EXPORT void* GC_malloc_many(size_t bytes) {
  heap();
  void* list = nullptr;
  GC_generic_malloc_many(slot_bytes(bytes), kNormal, &list);
  return list;
}

GC_EXPORT void* GC_memalign(size_t alignment, size_t bytes) {
  if (alignment <= kGranule) return GC_malloc(bytes);
  // A slot is as aligned as its size implies, up to the page that its block starts on.
  if (!std::has_single_bit(alignment) || alignment > heap().space().pages().page_size()) {
    return GC_oom_fn(bytes);
  }
  return GC_malloc(align_up(slot_bytes(bytes), alignment) - 1);
}

GC_EXPORT int GC_posix_memalign(void** result, size_t alignment, size_t bytes) {
  if (alignment < kWordBytes || !std::has_single_bit(alignment)) return EINVAL;
  *result = GC_memalign(alignment, bytes);
  return *result != nullptr ? 0 : ENOMEM;
}

GC_EXPORT char* GC_strdup(const char* text) {
  return text != nullptr ? copy_text(text, std::strlen(text)) : nullptr;
}
GC_EXPORT char* GC_strndup(const char* text, size_t most) {
  return copy_text(text, strnlen(text, most));
}

GC_EXPORT void GC_free(void* object) {
  if (object != nullptr) release(block_of("GC_free", object), object);
}

GC_EXPORT void* GC_realloc(void* object, size_t bytes) {
  if (object == nullptr) return GC_malloc(bytes);
  Block& block = block_of("GC_realloc", object);
  const size_t room = block.slot_size;
  if (bytes != 0 && slot_bytes(bytes) <= room && slot_bytes(bytes) >= room / 2) {
    // What lies past the size is kept zero, so that growing needs no record of the size.
    if (block.zeroes) std::memset(static_cast<char*>(object) + bytes, 0, room - bytes);
    return object;
  }
  // A large buffer that grows by little would be copied over and over. Spare room costs nothing
  // where it is neither zeroed nor scanned.
  const bool creeps =
      block.bin == nullptr && !block.zeroes && bytes >= room && bytes - room < room / 8;
  void* moved = bytes != 0 ? allocate(kind_of(block), creeps ? room + room / 8 : bytes) : nullptr;
  if (moved != nullptr) std::memcpy(moved, object, std::min(bytes, room));
  if (moved != nullptr || bytes == 0) release(block, object);
  return moved;
}

GC_EXPORT void* GC_base(void* address) {
  const Slot object = object_at(address);
  return object ? field_at(object.address()) : nullptr;
}
GC_EXPORT int GC_is_heap_ptr(const void* address) { return object_at(address) ? 1 : 0; }
GC_EXPORT size_t GC_size(const void* object) { return block_of("GC_size", object).slot_size; }
GC_EXPORT int GC_get_kind_and_size(const void* object, size_t* size) {
  const Block& block = block_of("GC_get_kind_and_size", object);
  if (size != nullptr) *size = block.slot_size;
  return kind_of(block);
}

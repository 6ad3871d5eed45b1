// libgc's functions that say where pointers are: roots, kinds, descriptors and mark procedures.
#include <cstdlib>

#include "allocator/os/fatal.h"
#include "collector/boehm/heap.h"

using namespace cowherd;
using namespace cowherd::gc;
using namespace cowherd::gc::boehm;

int GC_no_dls = 0;
// Programs call the function that they replace, so there is one, though it has nothing to add.
Callback GC_push_other_roots = [] {};
// The heap may lie wherever the kernel maps memory.
void* GC_least_plausible_heap_addr = field_at(kSegmentAlignment);
void* GC_greatest_plausible_heap_addr = field_at(uintptr_t{1} << kAddressBits);

GC_EXPORT void GC_set_no_dls(int on) { GC_no_dls = on; }
GC_EXPORT int GC_get_no_dls() { return GC_no_dls; }

GC_EXPORT void GC_add_roots(void* begin, void* end) {
  const os::Locked locked(heap().lock());
  heap().roots.add(address_of(begin), address_of(end));
}
GC_EXPORT void GC_remove_roots(void* begin, void* end) {
  const os::Locked locked(heap().lock());
  heap().roots.remove(address_of(begin), address_of(end));
}
GC_EXPORT void GC_clear_roots() { GC_remove_roots(nullptr, field_at(UINTPTR_MAX)); }
GC_EXPORT void GC_exclude_static_roots(void* begin, void* end) {
  const os::Locked locked(heap().lock());
  heap().roots.exclude(address_of(begin), address_of(end));
}

GC_EXPORT void GC_register_displacement(size_t bytes) {
  const os::Locked locked(heap().lock());
  heap().add_displacement(bytes);
}

GC_EXPORT void GC_set_push_other_roots(Callback callback) { GC_push_other_roots = callback; }
GC_EXPORT Callback GC_get_push_other_roots() { return GC_push_other_roots; }

GC_EXPORT void GC_push_all_eager(void* begin, void* end) {
  heap().root_visitor().visit_conservatively(align_up(address_of(begin), kWordBytes),
                                             align_down(address_of(end), kWordBytes));
}
GC_EXPORT void GC_push_all(void* begin, void* end) { GC_push_all_eager(begin, end); }
/// Without generations, every page counts as changed.
GC_EXPORT void GC_push_conditional(void* begin, void* end, int /*all*/) { GC_push_all(begin, end); }

/// Free slots are found in bitmaps, so the lists stay empty.
GC_EXPORT void** GC_new_free_list() {
  constexpr size_t kLists = 129;
  return static_cast<void**>(std::calloc(kLists, sizeof(void*)));
}
GC_EXPORT unsigned GC_new_kind(void** /*lists*/, Descriptor descriptor, int plus_size, int zeroed) {
  const os::Locked locked(heap().lock());
  return heap().kinds().add(descriptor, plus_size != 0, zeroed != 0);
}
GC_EXPORT unsigned GC_new_proc(MarkProcedure procedure) {
  const os::Locked locked(heap().lock());
  return heap().kinds().add_procedure(procedure);
}
GC_EXPORT Descriptor GC_make_descriptor(const uint64_t* bitmap, size_t words) {
  const os::Locked locked(heap().lock());
  return heap().kinds().describe(bitmap, words);
}

GC_EXPORT void* GC_mark_and_push(void* object, void* stack, void* /*limit*/, void** /*field*/) {
  static_cast<Visitor*>(stack)->visit_word_conservatively(address_of(object));
  return stack;
}

/// An address outside the heap may be on any thread's stack, and so passes.
GC_EXPORT void* GC_is_visible(void* address) {
  const Block* block = heap().space().find(address_of(address));
  if (address_of(address) % kWordBytes != 0 || (block != nullptr && block->scan_operand == 0)) {
    os::fatal("GC_is_visible: the collector does not look for a pointer at %p", address);
  }
  return address;
}

/// The inline allocation of <gc/gc_inline.h> calls this barrier, which only generations need.
GC_EXPORT void GC_end_stubborn_change(const void* /*object*/) {}
GC_EXPORT void GC_ptr_store_and_dirty(void** field, void* value) { *field = value; }

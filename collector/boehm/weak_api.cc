// libgc's functions for finalizers and disappearing links.
#include "allocator/os/fatal.h"
#include "collector/boehm/heap.h"

using namespace cowherd;
using namespace cowherd::gc;
using namespace cowherd::gc::boehm;

namespace {

template <Order order>
void register_finalizer(void* object, FinalizerFunction function, void* data,
                        FinalizerFunction* old_function, void** old_data) {
  const os::Locked locked(heap().lock());
  const std::optional<Finalizer> old =
      heap().space().find(address_of(object)) != nullptr
          ? heap().finalizers.replace({object, function, data, order})
          : Finalizer{};
  if (!old) return;
  // The tables take more memory than a small object does.
  if (function != nullptr) heap().collector().policy().charge(Finalizers::kBytesEach);
  if (old_function != nullptr) *old_function = old->function;
  if (old_data != nullptr) *old_data = old->data;
}

Result add_link(Links& links, void** link, const void* target) {
  const os::Locked locked(heap().lock());
  heap().collector().policy().charge(Links::kBytesEach);
  return links.add(link, target);
}

}  // namespace

int GC_finalize_on_demand = 0;
Callback GC_finalizer_notifier = nullptr;
/// What a finalizer can reach is kept for it whether or not this is set.
int GC_java_finalization = 1;

GC_EXPORT void GC_set_finalize_on_demand(int on) { GC_finalize_on_demand = on; }
GC_EXPORT int GC_get_finalize_on_demand() { return GC_finalize_on_demand; }
GC_EXPORT void GC_set_finalizer_notifier(Callback callback) { GC_finalizer_notifier = callback; }
GC_EXPORT Callback GC_get_finalizer_notifier() { return GC_finalizer_notifier; }
GC_EXPORT void GC_set_java_finalization(int on) { GC_java_finalization = on; }
GC_EXPORT int GC_get_java_finalization() { return GC_java_finalization; }

GC_EXPORT void GC_register_finalizer(void* object, FinalizerFunction function, void* data,
                                     FinalizerFunction* old_function, void** old_data) {
  register_finalizer<Order::kAll>(object, function, data, old_function, old_data);
}
GC_EXPORT void GC_register_finalizer_ignore_self(void* object, FinalizerFunction function,
                                                 void* data, FinalizerFunction* old_function,
                                                 void** old_data) {
  register_finalizer<Order::kAllButSelf>(object, function, data, old_function, old_data);
}
GC_EXPORT void GC_register_finalizer_no_order(void* object, FinalizerFunction function, void* data,
                                              FinalizerFunction* old_function, void** old_data) {
  register_finalizer<Order::kNone>(object, function, data, old_function, old_data);
}

GC_EXPORT int GC_should_invoke_finalizers() { return heap().finalizers.any_queued() ? 1 : 0; }
GC_EXPORT int GC_invoke_finalizers() { return heap().run_finalizers(); }

GC_EXPORT Result GC_general_register_disappearing_link(void** link, const void* target) {
  return add_link(heap().short_links, link, target);
}
GC_EXPORT Result GC_register_disappearing_link(void** link) {
  const Slot holder = heap().space().slot_at(address_of(link));
  if (!holder)
    os::fatal("GC_register_disappearing_link: %p is in no object", static_cast<void*>(link));
  return GC_general_register_disappearing_link(link, field_at(holder.address()));
}
GC_EXPORT Result GC_move_disappearing_link(void** link, void** new_link) {
  const os::Locked locked(heap().lock());
  return heap().short_links.move(link, new_link);
}
GC_EXPORT int GC_unregister_disappearing_link(void** link) {
  const os::Locked locked(heap().lock());
  return heap().short_links.remove(link) ? 1 : 0;
}

GC_EXPORT Result GC_register_long_link(void** link, const void* target) {
  return add_link(heap().long_links, link, target);
}
GC_EXPORT Result GC_move_long_link(void** link, void** new_link) {
  const os::Locked locked(heap().lock());
  return heap().long_links.move(link, new_link);
}
GC_EXPORT int GC_unregister_long_link(void** link) {
  const os::Locked locked(heap().lock());
  return heap().long_links.remove(link) ? 1 : 0;
}

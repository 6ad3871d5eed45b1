// What a Marker does with weak fields and ephemerons.
#include "collector/marker.h"

namespace cowherd::gc {
namespace {

class WeakClearer final : public Visitor {
 public:
  WeakClearer(const Space& space, Verdict verdict)
      : Visitor([](cow_visitor*, void**) {}), space_(space), verdict_(verdict) {}

  void visit_weak(void** field) override {
    if (dies(field)) store(field, 0);
  }
  void visit_ephemeron(void** key, void** value) override {
    if (!dies(key)) return;
    store(key, 0);
    store(value, 0);
  }

 private:
  [[nodiscard]] bool dies(void** field) const {
    const Slot target = space_.referent(load(field));
    return target && !verdict_.keeps(*target.block, target.index);
  }

  const Space& space_;
  Verdict verdict_;
};

}  // namespace

bool Marker::in_doubt(Slot target) const {
  if (!target) return false;
  if (is_mine(target)) return !is_marked(target);
  return old_marker_ != nullptr && old_marker_->in_doubt(target);
}

bool Marker::note_holder() {
  if (holder_.operand != 0 && !holders_.push(holder_)) return false;
  holder_.operand = 0;
  return true;
}

void Marker::visit_weak(void** field) {
  if (in_doubt(space_.referent(load(field))) && !note_holder()) cow_visit(this, field);
}

void Marker::visit_ephemeron(void** key, void** value) {
  const Slot target = space_.referent(load(key));
  if (!in_doubt(target)) {
    const Slot kept = space_.referent(load(value));
    marked_a_value_ |= kept && is_mine(kept) && !is_marked(kept);
    return cow_visit(this, value);
  }
  if (!note_holder()) return Visitor::visit_ephemeron(key, value);
  if (!is_mine(target)) return cow_visit(this, value);
  if (waiting_ != nullptr && space_.referent(load(value)) &&
      !waiting_->insert(target.address(), load(value))) {
    Visitor::visit_ephemeron(key, value);
  }
}

void Marker::wake_values_of(uintptr_t key) {
  while (AddressTable::Entry* entry = waiting_->find(key)) {
    const uintptr_t value = entry->value;
    waiting_->erase(*entry);
    // Marking it here would recurse along a chain of ephemerons, so that is a last resort.
    if (!stack_.push({value + kScanReference, 0})) {
      auto* reference = reinterpret_cast<void*>(value);
      cow_visit(this, &reference);
    }
  }
}

/// Returns whether that marked anything.
bool Marker::trace_holders_again() {
  constexpr size_t kBatch = 256;  // So few that the stack needs no memory for them.
  marked_a_value_ = false;
  for (const Work holder : std::exchange(holders_, {})) {
    push(holder);
    if (stack_.size() == kBatch) drain();
  }
  drain();
  rescan_marked();
  return marked_a_value_;
}

// One more round usually finds nothing. Going round until then would take quadratic time on a
// chain of ephemerons, so the last round keeps a table of what waits for what.
void Marker::finish() {
  rescan_marked();
  if (holders_.empty() || !trace_holders_again() || !trace_holders_again()) return;
  AddressTable waiting;
  waiting_ = &waiting;
  trace_holders_again();
  waiting_ = nullptr;
}

void Marker::clear_weak(Verdict verdict) {
  WeakClearer clearer(space_, verdict);
  for (const Work holder : holders_) {
    reinterpret_cast<cow_trace>(holder.operand)(field_at(holder.address()), &clearer);
    if (old_marker_ == nullptr || verdict.old_by_marks) continue;
    // The major collection goes on. It must hear of a holder that it will not scan by itself.
    const Slot object = space_.slot_at(holder.address());
    if (object &&
        (object.young() ? mode_.promotes_all || object.block->age(object.index) + 1 == COW_OLD_AGE
                        : old_marker_->is_marked(object))) {
      old_marker_->push(holder);
    }
  }
  holders_.clear();
}

void Marker::absorb(Marker& other) {
  overflowed_ |= other.overflowed_;
  for (const Work holder : other.holders_) overflowed_ |= !holders_.push(holder);
  other.reset();
}

}  // namespace cowherd::gc

#include "tests/collector/model.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace cowherd::testing {

/// Followed by its fields, unless they are in malloc's memory, and then by bytes of its id.
struct Model::Object {
  void* first;  ///< Field 0 of kMaskAndArray.
  Id id;
  size_t count;
  void** fields;  ///< For kOutOfLine.

  void** inline_fields() { return reinterpret_cast<void**>(this + 1); }
  void** field(Kind kind, size_t index) {
    if (kind == kMaskAndArray && index == 0) return &first;
    return (kind == kOutOfLine ? fields : inline_fields()) + index;
  }
  unsigned char* filler() { return reinterpret_cast<unsigned char*>(inline_fields() + count); }
};

Model::Model(cow_heap_options options, uint64_t seed) : random_(seed) {
  options.scan_stacks = COW_OFF;
  heap_ = cow_heap_create(&options);
  thread_ = cow_thread_attach(heap_);
  cow_roots_add(heap_, roots_.data(), roots_.size());
  register_types();
}

Model::~Model() { cow_heap_destroy(heap_); }

void Model::register_types() {
  std::array<cow_type_info, kKinds> infos{};
  infos[kMask].reference_mask = infos[kNoBarriers].reference_mask = 0b1110000;
  infos[kNoBarriers].no_barriers = true;
  infos[kArray].references_from = infos[kMaskAndArray].references_from = sizeof(Object);
  infos[kMaskAndArray].reference_mask = 1;
  infos[kConservative].conservative = true;
  infos[kOutOfLine].trace = [](void* object, cow_visitor* visitor) {
    const auto& self = *static_cast<Object*>(object);
    for (size_t index = 0; index < self.count; ++index) cow_visit(visitor, self.fields + index);
  };
  infos[kOutOfLine].finalize = [](void* object) { free(static_cast<Object*>(object)->fields); };
  infos[kWeak].trace = [](void* object, cow_visitor* visitor) {
    cow_visit_weak(visitor, static_cast<Object*>(object)->inline_fields());
    cow_visit(visitor, static_cast<Object*>(object)->inline_fields() + 1);
  };
  infos[kEphemeron].trace = [](void* object, cow_visitor* visitor) {
    void** fields = static_cast<Object*>(object)->inline_fields();
    cow_visit_ephemeron(visitor, fields, fields + 1);
  };
  for (size_t kind = 0; kind < kKinds; ++kind) {
    const std::string name = "kind " + std::to_string(kind);
    infos[kind].name = name.c_str();
    types_[kind] = cow_type_register(heap_, &infos[kind]);
  }
}

void Model::expect(bool holds, const char* what, Id id) {
  if (holds || !failure_.empty()) return;
  failure_ = std::string(what) + ": object " + std::to_string(id) + " of kind " +
             std::to_string(records_[id].kind);
}

std::string Model::run(size_t steps, bool with_forks) {
  while (steps-- > 0 && failure_.empty()) step(with_forks);
  if (failure_.empty()) compare();
  return failure_;
}

void Model::step(bool with_forks) {
  const size_t dice = below(10'000);
  if (dice < 5000) return attach(allocate(static_cast<Kind>(below(kKinds))));
  if (dice < 9600) {
    const Held holder = pick();
    const size_t count = records_[holder.id].fields.size();
    if (count != 0) store(holder, below(count), below(8) == 0 ? Held{} : pick());
  } else if (dice < 9700) {
    const size_t root = below(roots_.size());
    const Held held = pick();
    roots_[root] = held.object;
    root_ids_[root] = held.id;
  } else if (dice < 9740) {
    change_pins();
  } else if (dice < 9741) {
    grow_chain();
  } else if (dice < 9999) {
    collect();
  } else if (with_forks) {
    fork_and_go_on();
  }
}

Model::Held Model::allocate(Kind kind) {
  const bool is_array = kind == kArray || kind == kMaskAndArray;
  const size_t scale = below(200) == 0 ? 20'000 : below(8) == 0 ? 200 : 6;
  size_t count = kind == kLeaf ? 0 : kind == kMask || kind == kNoBarriers ? 3 : 2;
  if (is_array || kind == kOutOfLine || kind == kConservative) count = 1 + below(scale);
  const size_t filler = is_array ? 0 : below(8 * scale);
  const size_t bytes = sizeof(Object) + count * sizeof(void*) + filler;

  auto* object = static_cast<Object*>(cow_alloc(thread_, types_[kind], bytes));
  const Id id = records_.size();
  records_.push_back({kind, filler, std::vector<Id>(count)});
  const auto* begin = reinterpret_cast<const char*>(object);
  expect(std::count(begin, begin + bytes, 0) == static_cast<ptrdiff_t>(bytes), "not zeroed", id);
  if (kind == kOutOfLine) object->fields = static_cast<void**>(calloc(count, sizeof(void*)));
  object->id = id;
  object->count = count;
  std::memset(object->filler(), static_cast<int>(id % 128 + 128), filler);

  // The first stores need no barrier.
  for (size_t field = 0; field < std::min<size_t>(count, 2); ++field) {
    const Held value = below(2) == 0 ? pick() : Held{};
    *object->field(kind, field) = value.object;
    records_[id].fields[field] = value.id;
  }
  return {object, id};
}

void Model::attach(Held held) {
  const Held holder = pick();
  if (const size_t fields = records_[holder.id].fields.size(); fields != 0 && below(50) != 0) {
    store(holder, below(fields), held);
  } else if (below(4) == 0) {
    const size_t root = below(roots_.size());
    roots_[root] = held.object;
    root_ids_[root] = held.id;
  }
}

/// Everything survives for a while, which changes how the collector ages objects.
void Model::grow_chain() {
  if (below(2) == 0) cow_collect(thread_, COW_MAJOR | COW_INCREMENTAL);
  for (size_t length = 0; length < 4000; ++length) {
    const Held link = allocate(below(4) == 0 ? kWeak : kMask);
    store(link, 1, {static_cast<Object*>(roots_[0]), root_ids_[0]});
    roots_[0] = link.object;
    root_ids_[0] = link.id;
    if (length % 64 == 0) attach(link);
  }
}

/// Some way along a random path from a root. Going through a weak field may revive an object.
Model::Held Model::pick() {
  const size_t root = below(roots_.size());
  Held held{static_cast<Object*>(roots_[root]), root_ids_[root]};
  for (size_t hops = below(12); hops > 0 && !records_[held.id].fields.empty(); --hops) {
    const Record& record = records_[held.id];
    const size_t field = below(record.fields.size());
    auto* next = static_cast<Object*>(*held.object->field(record.kind, field));
    if (next == nullptr) continue;
    expect(next->id == record.fields[field], "a field has changed", held.id);
    if (!failure_.empty()) break;
    held = {next, next->id};
  }
  return held;
}

void Model::store(Held holder, size_t field, Held value) {
  Record& record = records_[holder.id];
  if (record.kind == kEphemeron && *holder.object->field(kEphemeron, 0) == nullptr) {
    record.fields[0] = 0;  // The collector may have cleared both.
    if (*holder.object->field(kEphemeron, 1) == nullptr) record.fields[1] = 0;
  }
  void** place = holder.object->field(record.kind, field);
  record.fields[field] = value.id;
  if (record.kind == kNoBarriers) {
    *place = value.object;
  } else {
    cow_write(thread_, holder.object, place, value.object);
  }
}

void Model::change_pins() {
  if (const Held held = pick(); held.id != 0 && pins_.emplace(held.id, held.object).second) {
    cow_pin(heap_, held.object);
  }
  if (pins_.size() < 8) return;
  const auto victim = std::next(pins_.begin(), static_cast<ptrdiff_t>(below(pins_.size())));
  cow_unpin(heap_, victim->second);
  pins_.erase(victim);
}

void Model::collect() {
  const size_t dice = below(100);
  if (dice < 45) return (void)cow_collect_step(thread_, 1 + below(2000));
  if (dice < 80) return cow_collect(thread_, COW_MINOR);
  if (dice < 88) return cow_collect(thread_, COW_MAJOR | COW_INCREMENTAL);
  if (dice < 90) return cow_collect(thread_, COW_MAJOR | COW_LAZY_SWEEP);
  if (dice < 96) {
    compare();
    if (dice % 2 == 0) cow_heap_verify(thread_);
    return;
  }
  dice == 96 ? cow_prepare_fork(thread_)
             : cow_collect(thread_, dice == 97 ? COW_MAJOR : COW_COMPACT);
  expect(compare() == stats().heap_live_slots, "garbage outlived a major collection", 0);
}

void Model::fork_and_go_on() {
  const pid_t child = fork();
  if (child == 0) {
    random_.seed(random_());
    const std::string failure = run(2000, false);
    fputs(failure.c_str(), stderr);
    _exit(failure.empty() ? 0 : 1);
  }
  failure_ = run(500, false);
  int status = 0;
  waitpid(child, &status, 0);
  expect(status == 0, "a child failed", 0);
}

void Model::compare_object(Held held) {
  const Record& record = records_[held.id];
  expect(held.object->count == record.fields.size(), "the header has changed", held.id);
  if (!failure_.empty()) return;
  const unsigned char* filler = held.object->filler();
  expect(std::count(filler, filler + record.bytes, held.id % 128 + 128) ==
             static_cast<ptrdiff_t>(record.bytes),
         "the contents have changed", held.id);
}

size_t Model::compare() {
  std::vector<Object*> found(records_.size());
  std::vector<Held> queue;
  const auto reach = [&](void* address, Id id) {
    auto* object = static_cast<Object*>(address);
    expect(id == 0 ? object == nullptr : object != nullptr && object->id == id, "lost", id);
    expect(found[id] == nullptr || found[id] == object, "in two places", id);
    if (id == 0 || found[id] != nullptr || !failure_.empty()) return;
    found[id] = object;
    queue.push_back({object, id});
  };
  for (size_t root = 0; root < roots_.size(); ++root) reach(roots_[root], root_ids_[root]);
  for (const auto& [id, object] : pins_) reach(object, id);

  std::vector<Held> weak_holders;
  for (size_t done = 0; done < queue.size() && failure_.empty();) {
    const Held held = queue[done++];
    compare_object(held);
    const Record& record = records_[held.id];
    if (record.kind == kWeak || record.kind == kEphemeron) weak_holders.push_back(held);
    for (size_t field = record.kind == kWeak ? 1 : 0;
         record.kind != kEphemeron && field < record.fields.size(); ++field) {
      reach(*held.object->field(record.kind, field), record.fields[field]);
    }
    if (done < queue.size()) continue;
    for (const Held holder : weak_holders) {
      const Record& pair = records_[holder.id];
      if (pair.kind == kEphemeron && (pair.fields[0] == 0 || found[pair.fields[0]] != nullptr)) {
        reach(*holder.object->field(kEphemeron, 1), pair.fields[1]);
      }
    }
  }
  for (const Held holder : weak_holders) {
    const Id target = records_[holder.id].fields[0];
    expect(found[target] == nullptr || *holder.object->field(kWeak, 0) == found[target],
           "a weak field lost a reachable object", holder.id);
  }
  return queue.size();
}

}  // namespace cowherd::testing

#include "collector/weak_objects.h"

#include "collector/heap.h"

namespace cowherd::gc {
struct Entry {
  Entry* next;
  void* key;  ///< Null once the collector has cleared it, until the entry is unlinked.
  void* value;
};
}  // namespace cowherd::gc

struct cow_weak {
  void* target;
};

struct cow_weak_table {
  cowherd::gc::Entry** buckets;
  size_t capacity;
  size_t linked;         ///< Entries in the chains, cleared ones included.
  uint64_t hashed_when;  ///< How many objects the heap had moved. Keys are hashed by address.
};

namespace cowherd::gc {
namespace {

constexpr size_t kFirstCapacity = 8;

/// Lives as long as its object does, as the value of an entry in the table of finalizers.
struct Finalizer {
  Finalizer* next;
  void (*finalize)(void* data);
  void* data;
};

cow_type_info describe(WeakObjects::Kind kind) {
  constexpr const char* kNames[] = {"cow_weak", "cow_weak_table", "cow_weak_table buckets",
                                    "cow_weak_table entry", "cow_finalizer"};
  cow_type_info info{};
  info.name = kNames[kind];
  if (kind == WeakObjects::kWeak) {
    info.trace = [](void* weak, cow_visitor* visitor) {
      cow_visit_weak(visitor, &static_cast<cow_weak*>(weak)->target);
    };
  } else if (kind == WeakObjects::kEntry) {
    info.trace = [](void* object, cow_visitor* visitor) {
      auto* entry = static_cast<Entry*>(object);
      cow_visit(visitor, reinterpret_cast<void**>(&entry->next));
      cow_visit_ephemeron(visitor, &entry->key, &entry->value);
    };
  } else if (kind == WeakObjects::kBuckets) {
    info.references_from = COW_FROM_START;
  } else {
    info.reference_mask = 1;
  }
  if (kind == WeakObjects::kFinalizer) {
    info.finalize = [](void* object) {
      const auto* finalizer = static_cast<Finalizer*>(object);
      if (finalizer->finalize != nullptr) finalizer->finalize(finalizer->data);
    };
  }
  return info;
}

/// Keys that are neighbours get buckets that are, since they tend to be put and got together.
size_t bucket_of(const void* key, size_t capacity) {
  constexpr size_t kNeighbourhood = kKiB;
  const uintptr_t address = address_of(key);
  return (hash_address(address / kNeighbourhood, capacity) + address % kNeighbourhood / 16) &
         (capacity - 1);
}

/// One call's work. It allocates before it takes the lock, since a collection needs the lock, and
/// keeps what it has been given and has allocated alive and in place until it ends.
class Operation {
 public:
  explicit Operation(cow_thread* thread)
      : self_(mutator_of(thread)), heap_(self_.heap), held_before_(self_.held.size()) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() {
    while (self_.held.size() > held_before_) self_.held.pop();
  }

  [[nodiscard]] Heap& heap() const { return heap_; }
  [[nodiscard]] bool hold(const void* object) { return self_.held.push(address_of(object)); }

  template <typename T>
  [[nodiscard]] T* make(WeakObjects::Kind kind, size_t bytes = sizeof(T)) {
    const cow_type type = type_for(kind);
    void* object = type != 0 ? cow_alloc(&self_, type, bytes) : nullptr;
    return object != nullptr && hold(object) ? static_cast<T*>(object) : nullptr;
  }

  template <typename T>
  void write(void* object, T*& field, T* value) {
    cow_write(&self_, object, reinterpret_cast<void**>(&field), value);
  }

  /// One of the heap's own tables.
  [[nodiscard]] cow_weak_table* table(WeakObjects::Table which) {
    const auto unless_set = [&](void* made) {
      const os::Locked locked(heap_.lock());
      void*& root = heap_.weak_objects().tables[which];
      if (root == nullptr) root = made;
      return static_cast<cow_weak_table*>(root);
    };
    cow_weak_table* table = unless_set(nullptr);
    return table != nullptr ? table : unless_set(make<cow_weak_table>(WeakObjects::kTable));
  }

  /// Calls `change(entry)`, with the lock, on the key's entry: a new one if there was none.
  template <typename Change>
  [[nodiscard]] bool update(cow_weak_table* table, void* key, Change change) {
    if (table == nullptr || key == nullptr || !hold(table) || !hold(key)) return false;
    Entry* spare = nullptr;
    for (size_t wanted = 0;;) {
      auto** buckets =
          wanted != 0 ? make<Entry*>(WeakObjects::kBuckets, wanted * kWordBytes) : nullptr;
      if (wanted != 0 && buckets == nullptr) return false;
      {
        const os::Locked locked(heap_.lock());
        if (wanted > table->capacity) rehash(*table, buckets, wanted);
        Entry* entry = find(*table, key);
        wanted = entry == nullptr ? capacity_needed(*table) : 0;
        if (entry == nullptr && wanted == 0 && spare != nullptr) entry = insert(*table, spare, key);
        if (entry != nullptr) return change(*entry), true;
      }
      if (spare == nullptr && (spare = make<Entry>(WeakObjects::kEntry)) == nullptr) return false;
    }
  }

  // These need the lock.

  [[nodiscard]] Entry* find(cow_weak_table& table, const void* key) {
    if (table.capacity == 0 || key == nullptr) return nullptr;
    if (table.hashed_when != moved_objects()) rehash(table, table.buckets, table.capacity);
    Entry* entry = table.buckets[bucket_of(key, table.capacity)];
    while (entry != nullptr && entry->key != key) entry = entry->next;
    return entry;
  }

  /// Unlinks the cleared entries, and returns how many others there are.
  size_t prune(cow_weak_table& table) {
    for (size_t index = 0; index < table.capacity; ++index) {
      unlink_if(table, index, [](const Entry& entry) { return entry.key == nullptr; });
    }
    return table.linked;
  }

 private:
  cow_type type_for(WeakObjects::Kind kind) {
    const os::Locked locked(heap_.lock());
    cow_type& type = heap_.weak_objects().types[kind];
    if (type == 0) type = heap_.space().types().add(describe(kind));
    return type;
  }

  uint64_t moved_objects() { return heap_.collector().journal().totals().moved_objects; }

  /// Zero if there is room for one more entry, with enough to spare that pruning stays rare.
  size_t capacity_needed(cow_weak_table& table) {
    if (table.linked < table.capacity || 2 * prune(table) < table.capacity) return 0;
    return std::max(kFirstCapacity, 2 * table.capacity);
  }

  Entry* insert(cow_weak_table& table, Entry* entry, void* key) {
    write(entry, entry->key, key);
    link(table, entry);
    return entry;
  }

  void link(cow_weak_table& table, Entry* entry) {
    Entry*& head = table.buckets[bucket_of(entry->key, table.capacity)];
    write(entry, entry->next, head);
    write(table.buckets, head, entry);
    ++table.linked;
  }

  /// `unlinks` may reuse the `next` of an entry for which it returns true.
  template <typename Unlinks>
  void unlink_if(cow_weak_table& table, size_t index, Unlinks unlinks) {
    void* holder = table.buckets;
    for (Entry** link = &table.buckets[index]; *link != nullptr;) {
      Entry* next = (*link)->next;
      if (unlinks(**link)) {
        write(holder, *link, next);
        --table.linked;
      } else {
        holder = *link;
        link = &(*link)->next;
      }
    }
  }

  /// Entries that are where they belong are not written, so their pages can stay shared.
  void rehash(cow_weak_table& table, Entry** buckets, size_t capacity) {
    Entry* homeless = nullptr;
    for (size_t index = 0; index < table.capacity; ++index) {
      unlink_if(table, index, [&](Entry& entry) {
        if (entry.key == nullptr) return true;
        if (buckets == table.buckets && bucket_of(entry.key, capacity) == index) {
          return false;
        }
        write(&entry, entry.next, std::exchange(homeless, &entry));
        return true;
      });
    }
    write(&table, table.buckets, buckets);
    table.capacity = capacity;
    table.hashed_when = moved_objects();
    while (homeless != nullptr) link(table, std::exchange(homeless, homeless->next));
  }

  Mutator& self_;
  Heap& heap_;
  size_t held_before_;
};

}  // namespace
}  // namespace cowherd::gc

using namespace cowherd;
using namespace cowherd::gc;

cow_weak* cow_weak_new(cow_thread* thread, void* target) {
  Operation operation(thread);
  auto* weak = operation.hold(target) ? operation.make<cow_weak>(WeakObjects::kWeak) : nullptr;
  if (weak != nullptr) weak->target = target;
  return weak;
}

void* cow_weak_get(const cow_weak* weak) { return weak->target; }

cow_weak_table* cow_weak_table_new(cow_thread* thread) {
  return Operation(thread).make<cow_weak_table>(WeakObjects::kTable);
}

bool cow_weak_table_put(cow_thread* thread, cow_weak_table* table, void* key, void* value) {
  Operation operation(thread);
  return operation.hold(value) && operation.update(table, key, [&](Entry& entry) {
    operation.write(&entry, entry.value, value);
  });
}

void* cow_weak_table_get(cow_thread* thread, cow_weak_table* table, const void* key) {
  Operation operation(thread);
  const os::Locked locked(operation.heap().lock());
  const Entry* entry = operation.find(*table, key);
  return entry != nullptr ? entry->value : nullptr;
}

void cow_weak_table_remove(cow_thread* thread, cow_weak_table* table, const void* key) {
  Operation operation(thread);
  const os::Locked locked(operation.heap().lock());
  if (Entry* entry = operation.find(*table, key)) entry->key = entry->value = nullptr;
}

size_t cow_weak_table_count(cow_thread* thread, cow_weak_table* table) {
  Operation operation(thread);
  const os::Locked locked(operation.heap().lock());
  return operation.prune(*table);
}

uint64_t cow_identity(cow_thread* thread, void* object) {
  Operation operation(thread);
  uint64_t tagged = 0;
  const auto assign = [&](Entry& entry) {
    if (entry.value == nullptr) {
      store(&entry.value, 2 * ++operation.heap().weak_objects().last_identity + 1);
    }
    tagged = load(&entry.value);
  };
  const bool done = operation.hold(object) &&
                    operation.update(operation.table(WeakObjects::kIdentities), object, assign);
  return done ? tagged / 2 : 0;
}

bool cow_finalizer_add(cow_thread* thread, void* object, void (*finalize)(void*), void* data) {
  Operation operation(thread);
  auto* added =
      operation.hold(object) ? operation.make<Finalizer>(WeakObjects::kFinalizer) : nullptr;
  return added != nullptr &&
         operation.update(operation.table(WeakObjects::kFinalizers), object, [&](Entry& entry) {
           added->finalize = finalize;
           added->data = data;
           operation.write(added, added->next, static_cast<Finalizer*>(entry.value));
           operation.write<void>(&entry, entry.value, added);
         });
}

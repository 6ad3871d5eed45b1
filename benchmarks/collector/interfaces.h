// The three ways in which a workload gets its memory, behind one set of names. An object is an
// aggregate whose references come first: kReferences of them, which References lists too.
#pragma once

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc.h>

#include <cowherd/gc.hpp>

namespace cowherd::benchmarks {

class CInterface {
 public:
  template <typename T>
  using Ref = T*;
  template <typename T>
  using Array = T*;

  explicit CInterface(cow_heap* heap = cow_heap_create(nullptr)) : heap_(heap) {
    cow_type_info info{};
    info.references_from = COW_FROM_START;
    array_ = cow_type_register(heap_, &info);
    info = {};
    info.uninitialized = true;  // As GC_MALLOC_ATOMIC is.
    buffer_ = cow_type_register(heap_, &info);
  }

  [[nodiscard]] cow_heap* heap() const { return heap_; }
  [[nodiscard]] cow_thread* thread() const { return thread_; }

  template <typename T>
  void declare() {
    type_of<T> = new_type<T>();
  }
  template <typename T>
  cow_type new_type() {
    cow_type_info info{};
    info.reference_mask = (1 << T::kReferences) - 1;
    if constexpr (!std::is_trivially_destructible_v<T>) {
      info.finalize = [](void* object) { static_cast<T*>(object)->~T(); };
    }
    return cow_type_register(heap_, &info);
  }

  [[gnu::always_inline]] void* allocate(cow_type type, size_t bytes) {
    return cow_alloc(thread_, type, bytes);
  }
  template <typename T, typename... Values>
  [[gnu::always_inline]] T* make(size_t tail_bytes, Values... values) {
    return new (allocate(type_of<T>, sizeof(T) + tail_bytes)) T{values...};
  }
  template <typename T>
  T** array(size_t size) {
    return static_cast<T**>(allocate(array_, size * sizeof(T*)));
  }
  char* buffer(size_t bytes) { return static_cast<char*>(allocate(buffer_, bytes)); }

  template <typename T>
  static T*& at(T** array, size_t index) {
    return array[index];
  }
  template <typename T>
  [[gnu::always_inline]] void write(void* object, T*& field, std::type_identity_t<T*> value) {
    cow_write(thread_, object, reinterpret_cast<void**>(&field), value);
  }

 private:
  template <typename T>
  static inline cow_type type_of;

  cow_heap* heap_;
  cow_thread* thread_ = cow_thread_attach(heap_);
  cow_type array_;
  cow_type buffer_;
};

class CppInterface {
 public:
  template <typename T>
  using Ref = cow::Field<T>;
  template <typename T>
  using Array = cow::Array<cow::Field<T>>;

  template <typename T>
  void declare() {}
  template <typename T, typename... Values>
  [[gnu::always_inline]] T* make(size_t tail_bytes, Values... values) {
    if constexpr (std::is_trivially_destructible_v<T>) {
      return cow::make_with_tail<T>(thread_, tail_bytes, values...);
    } else {
      return cow::make<T>(thread_, values...);
    }
  }
  template <typename T>
  Array<T>* array(size_t size) {
    return Array<T>::make(thread_, size);
  }
  char* buffer(size_t bytes) { return cow::Array<char>::make(thread_, bytes)->begin(); }

  template <typename Item>
  static Item& at(cow::Array<Item>* array, size_t index) {
    return (*array)[index];
  }
  template <typename T>
  [[gnu::always_inline]] void write(void* /*object*/, cow::Field<T>& field,
                                    std::type_identity_t<T*> value) {
    field = value;
  }

 private:
  cow::Thread thread_{cow_heap_create(nullptr)};
};

template <bool parallel>
class BoehmInterface {
 public:
  template <typename T>
  using Ref = T*;
  template <typename T>
  using Array = T*;

  BoehmInterface() {
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    if (parallel) GC_start_mark_threads();
  }

  template <typename T>
  void declare() {}
  template <typename T>
  cow_type new_type() {
    return 0;
  }

  [[gnu::always_inline]] void* allocate(cow_type /*type*/, size_t bytes) {
    return GC_MALLOC(bytes);
  }
  template <typename T, typename... Values>
  [[gnu::always_inline]] T* make(size_t tail_bytes, Values... values) {
    const size_t bytes = sizeof(T) + tail_bytes;
    T* object = new (T::kReferences != 0 ? GC_MALLOC(bytes) : GC_MALLOC_ATOMIC(bytes)) T{values...};
    if constexpr (!std::is_trivially_destructible_v<T>) {
      const auto destroy = [](void* dead, void*) { static_cast<T*>(dead)->~T(); };
      GC_register_finalizer_no_order(object, destroy, nullptr, nullptr, nullptr);
    }
    return object;
  }
  template <typename T>
  T** array(size_t size) {
    return static_cast<T**>(GC_MALLOC(size * sizeof(T*)));
  }
  char* buffer(size_t bytes) { return static_cast<char*>(GC_MALLOC_ATOMIC(bytes)); }

  template <typename T>
  static T*& at(T** array, size_t index) {
    return array[index];
  }
  template <typename T>
  [[gnu::always_inline]] void write(void* /*object*/, T*& field, std::type_identity_t<T*> value) {
    field = value;
  }
};

}  // namespace cowherd::benchmarks

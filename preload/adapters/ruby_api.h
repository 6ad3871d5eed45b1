// The part of Ruby's C interface that its adapter uses, from Ruby 3.1 on.
#pragma once

#include "preload/adapters/adapters.h"

namespace cowherd::preload::adapters::ruby {

/// VALUE.
using Value = uintptr_t;

/// `nil` has had two values, and every object lies far above both.
inline bool is_object(Value value) { return value > 0xff; }

struct Api {
  bool bind(Symbols symbols) {
    symbols.bind(slot_size, "rb_gc_obj_slot_size");
    return symbols.bind(complex_class, "rb_cComplex") && symbols.bind(ractor_class, "rb_cRactor") &&
           symbols.bind(has_lock, "ruby_thread_has_gvl_p") &&
           symbols.bind(is_collecting, "rb_during_gc") &&
           symbols.bind(source_file, "rb_sourcefile") &&
           symbols.bind(profile_frames, "rb_profile_frames") &&
           symbols.bind(frame_path, "rb_profile_frame_path") &&
           symbols.bind(frame_label, "rb_profile_frame_label") &&
           symbols.bind(frame_method, "rb_profile_frame_method_name") &&
           symbols.bind(frame_first_line, "rb_profile_frame_first_lineno") &&
           symbols.bind(string_bytes, "rb_string_value_ptr") &&
           symbols.bind(postpone, "rb_postponed_job_register_one") &&
           symbols.bind(at_exit, "rb_set_end_proc") &&
           symbols.bind(add_hook, "rb_add_event_hook2") &&
           symbols.bind(remove_hook, "rb_remove_event_hook") &&
           symbols.bind(object_of_event, "rb_tracearg_object") &&
           symbols.bind(is_kind_of, "rb_obj_is_kind_of") &&
           symbols.bind(wrap_data, "rb_data_typed_object_wrap") &&
           symbols.bind(keep, "rb_gc_register_mark_object") &&
           symbols.bind(location, "rb_gc_location") &&
           symbols.bind(each_page, "rb_objspace_each_objects");
  }

  /// rb_data_type_t.
  struct DataType {
    const char* name;
    void* mark_free_and_size[3];
    void (*after_moves)(void* data);
    void* rest[4];
  };
  using Hook = void (*)(Value data, void* event);
  using PageVisitor = int (*)(void* start, void* end, size_t slot_bytes, void* data);

  const Value* complex_class;
  const Value* ractor_class;
  int (*has_lock)();
  int (*is_collecting)();

  // None of these makes an object. rb_profile_frame_full_label would.
  const char* (*source_file)();
  int (*profile_frames)(int first, int most, Value* frames, int* lines);
  Value (*frame_path)(Value frame);
  Value (*frame_label)(Value frame);
  Value (*frame_method)(Value frame);
  Value (*frame_first_line)(Value frame);
  const char* (*string_bytes)(Value* string);

  int (*postpone)(unsigned flags, void (*job)(void*), void* data);
  void (*at_exit)(void (*job)(Value), Value data);
  void (*add_hook)(Hook hook, uint32_t events, Value data, int flags);
  int (*remove_hook)(Hook hook);
  Value (*object_of_event)(void* event);
  Value (*is_kind_of)(Value object, Value of_class);
  size_t (*slot_size)(Value object);  ///< Null in 3.1, where all slots are alike.
  Value (*wrap_data)(Value of_class, void* data, const DataType* type);
  void (*keep)(Value object);
  Value (*location)(Value object);
  void (*each_page)(PageVisitor visit, void* data);
};

}  // namespace cowherd::preload::adapters::ruby

#include "preload/adapters/python_free_lists.h"

#include <algorithm>
#include <span>

#include "preload/adapters/python_frames.h"
#include "preload/adapters/python_heap.h"

namespace cowherd::preload::adapters::python {
namespace {

// From 3.13, a tracer is told of every new object.

using Tracer = int (*)(void* object, int event, void* data);
constexpr int kObjectMade = 0;
/// What the cycle collector keeps in front of a container.
constexpr size_t kLinkBytes = 16;

constinit struct {
  Tracer (*get_tracer)(void** data);
  int (*set_tracer)(Tracer tracer, void* data);
  const void* float_type;
  const void* int_type;
  const void* tuple_type;
  const void* list_type;
  const void* dict_type;
} api{};

int trace(void* object, int event, void* /*unused*/) {
  if (event != kObjectMade) return 0;
  const auto* type = field_at<const void*>(object, kTypeOffset);
  const bool is_container =
      type == api.tuple_type || type == api.list_type || type == api.dict_type;
  if (!is_container && type != api.float_type && type != api.int_type) return 0;
  const size_t before = is_container ? kLinkBytes : 0;
  const size_t items = type == api.tuple_type ? field_at<size_t>(object, kLengthOffset) : 0;
  observe_birth(static_cast<char*>(object) - before,
                before + field_at<size_t>(type, kBasicSizeOffset) + items * sizeof(void*),
                COWHERD_CALLER);
  return 0;
}

// Before that, the lists of floats and tuples can be made to look full, so that the dead go back
// to pymalloc. Those of lists and dicts cannot.

/// Offsets in PyInterpreterState.
struct Lists {
  size_t float_count;
  size_t tuple_heads;
};
constexpr size_t kThreadInterpreter = 16;
constexpr size_t kTupleLengths = 20;
constexpr int kLongestList = 2000;
constexpr int kLooksFull = 1 << 30;

constinit Lists lists{};
constinit bool has_recognized_lists = false;

/// The offsets depend on the platform too, so they are trusted only once they have been seen to
/// fit.
bool look_like_lists(std::span<void* const> heads, std::span<const int> counts) {
  const auto agree = [](void* head, int count) {
    return count >= 0 && count <= kLongestList && (count == 0) == (head == nullptr);
  };
  return std::ranges::equal(heads, counts, agree);
}

void close_lists(const void* interpreter) {
  const std::span float_count(&field_at<int>(interpreter, lists.float_count), 1);
  if (float_count[0] > kLongestList) return;
  const std::span float_head(&field_at<void*>(float_count.data(), sizeof(void*)), 1);
  const std::span heads(&field_at<void*>(interpreter, lists.tuple_heads), kTupleLengths);
  const std::span counts(&field_at<int>(heads.data(), heads.size_bytes()), kTupleLengths);
  if (!look_like_lists(float_head, float_count) || !look_like_lists(heads, counts)) return;
  if (std::ranges::count(heads, nullptr) <= ptrdiff_t{kTupleLengths - 3}) {
    has_recognized_lists = true;
  }
  if (!has_recognized_lists) return;
  float_count[0] = kLooksFull;
  std::ranges::fill(counts, kLooksFull);
}

}  // namespace

bool bind_free_lists(Symbols symbols, int minor) {
  if (minor <= 12) {
    lists = minor == 11 ? Lists{3608, 3632} : Lists{267408, 269832};
    return true;
  }
  return symbols.bind(api.get_tracer, "PyRefTracer_GetTracer") &&
         symbols.bind(api.set_tracer, "PyRefTracer_SetTracer") &&
         symbols.bind(api.float_type, "PyFloat_Type") &&
         symbols.bind(api.int_type, "PyLong_Type") &&
         symbols.bind(api.tuple_type, "PyTuple_Type") &&
         symbols.bind(api.list_type, "PyList_Type") && symbols.bind(api.dict_type, "PyDict_Type");
}

void see_past_free_lists(const void* thread) {
  if (api.set_tracer == nullptr)
    return close_lists(field_at<const void*>(thread, kThreadInterpreter));
  if (void* data = nullptr; api.get_tracer(&data) == nullptr) api.set_tracer(trace, nullptr);
}

}  // namespace cowherd::preload::adapters::python

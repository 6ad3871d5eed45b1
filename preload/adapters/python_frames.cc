#include "preload/adapters/python_frames.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <optional>

#include "allocator/os/memory.h"

namespace cowherd::preload::adapters::python {
namespace {

/// Offsets of fields, which stay the same within a minor version.
struct Layout {
  int minor;
  std::optional<uint8_t> thread_cframe;  ///< Until 3.13 the current frame is one step away.
  uint8_t current_frame;
  uint8_t frame_code;
  uint8_t frame_previous;
  uint8_t frame_owner;
  uint8_t code_first_traceable;
  uint8_t code_instructions;
  uint8_t ascii_text;
  uint8_t other_text;
};

constexpr Layout kLayouts[] = {
    {11, 56, 8, 32, 48, 69, 168, 184, 48, 72}, {12, 56, 0, 0, 8, 70, 176, 192, 40, 56},
    {13, {}, 72, 0, 8, 70, 184, 200, 40, 56},  {14, {}, 72, 0, 8, 74, 192, 208, 40, 56},
    {15, {}, 72, 0, 8, 74, 192, 208, 40, 56},
};

// These are the same in all of them.
constexpr size_t kFrameInstruction = 56;
constexpr size_t kCodeFile = 112;
constexpr size_t kCodeQualifiedName = 128;
constexpr size_t kCodeLineTable = 136;
constexpr size_t kStringState = 32;
constexpr uint32_t kStringIsCompact = 0x20;
constexpr uint32_t kStringIsAscii = 0x40;
constexpr int kInstructionBytes = 2;
constexpr uintptr_t kReferenceTags = 3;
constexpr char kOwnedByGenerator = 1;
constexpr char kOwnedByInterpreter = 3;

constinit Layout layout{};
constinit const void* code_type = nullptr;
int (*line_at)(const void* code, int offset) = nullptr;

/// Writes at most four bytes, and returns their end.
char* put_utf8(char* out, uint32_t letter) {
  // Python keeps a byte of a file name that is not UTF-8 as a surrogate.
  if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
    *out++ = static_cast<char>(letter);
    return out;
  }
  int following = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  *out++ = static_cast<char>(0xff80 >> following | letter >> 6 * following);
  while (following-- > 0) *out++ = static_cast<char>(0x80 | (letter >> 6 * following & 0x3f));
  return out;
}

/// ASCII is used where it lies. Of other text, `room` gets as much of the end as is sure to fit.
std::string_view text_of(const void* string, std::span<char> room) {
  const auto state = field_at<uint32_t>(string, kStringState);
  const auto length = field_at<size_t>(string, kLengthOffset);
  if ((state & kStringIsCompact) == 0) return {};
  if ((state & kStringIsAscii) != 0) return {&field_at<char>(string, layout.ascii_text), length};
  const size_t width = state >> 2 & 7;
  char* end = room.data();
  for (size_t index = length - std::min(length, room.size() / 4); index < length; ++index) {
    const size_t at = layout.other_text + index * width;
    end = put_utf8(end, width == 1   ? field_at<uint8_t>(string, at)
                        : width == 2 ? field_at<uint16_t>(string, at)
                                     : field_at<uint32_t>(string, at));
  }
  return {room.data(), end};
}

/// Finding a line means decoding a table from its start, so recent answers are kept. Interpreters
/// with locks of their own may race here, and a torn entry fails its check.
struct KnownFrame {
  std::atomic<uint64_t> check;
  std::atomic<uint64_t> frame;
};
constinit KnownFrame known_frames[2048] = {};

SourceFrame describe(const void* code, ptrdiff_t offset) {
  // Addresses are used again, but hardly all of these at once for other code.
  uint64_t key = mix(mix(0, address_of(code)), offset);
  for (const size_t field : {kLengthOffset, kCodeFile, kCodeQualifiedName, kCodeLineTable}) {
    key = mix(key, field_at<uint64_t>(code, field));
  }
  KnownFrame& known = known_frames[key % std::size(known_frames)];
  uint64_t frame = known.frame.load(std::memory_order_relaxed);
  if (known.check.load(std::memory_order_relaxed) != (key ^ frame)) {
    char function[SourceStack::kLongestFunction];
    char file[SourceStack::kLongestFile];
    frame = std::bit_cast<uint64_t>(SourceStack::describe(
        SourceLanguage::kPython, text_of(field_at<const void*>(code, kCodeQualifiedName), function),
        text_of(field_at<const void*>(code, kCodeFile), file),
        std::max(0, line_at(code, static_cast<int>(offset)))));
    known.frame.store(frame, std::memory_order_relaxed);
    known.check.store(key ^ frame, std::memory_order_relaxed);
  }
  return std::bit_cast<SourceFrame>(frame);
}

/// False once the stack is full.
bool add_frame(const void* frame, SourceStack& stack) {
  const char owner = field_at<char>(frame, layout.frame_owner);
  if (owner >= kOwnedByInterpreter) return true;
  const auto* code = reinterpret_cast<const void*>(field_at<uintptr_t>(frame, layout.frame_code) &
                                                   ~kReferenceTags);
  if (code == nullptr || field_at<const void*>(code, kTypeOffset) != code_type) return true;
  const ptrdiff_t offset = field_at<const char*>(frame, kFrameInstruction) -
                           &field_at<char>(code, layout.code_instructions);
  // What a function allocates before its first line belongs to the call, as in a traceback.
  if (owner != kOwnedByGenerator &&
      offset < field_at<int>(code, layout.code_first_traceable) * kInstructionBytes) {
    return true;
  }
  return stack.add(describe(code, offset));
}

}  // namespace

bool bind_frames(Symbols symbols, int minor) {
  const Layout* known = std::ranges::find(kLayouts, minor, &Layout::minor);
  if (known == std::end(kLayouts)) return false;
  layout = *known;
  // Free-threaded builds, and those that trace references, have larger objects and fail this.
  return symbols.bind(line_at, "PyCode_Addr2Line") && symbols.bind(code_type, "PyCode_Type") &&
         field_at<size_t>(code_type, kBasicSizeOffset) == layout.code_instructions;
}

void add_frames(const void* thread, SourceStack& stack) {
  const void* holder =
      layout.thread_cframe ? field_at<const void*>(thread, *layout.thread_cframe) : thread;
  if (holder == nullptr) return;
  const auto* frame = field_at<const void*>(holder, layout.current_frame);
  while (frame != nullptr && add_frame(frame, stack)) {
    frame = field_at<const void*>(frame, layout.frame_previous);
  }
}

}  // namespace cowherd::preload::adapters::python

// What to call a frame, and which frame of a stack its reader cares about.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/capture/capture.h"

namespace cowherd {

using StackView = std::span<const uint32_t>;

/// `Cache::insert`, without parameters or template arguments; `libc.so.6+0x9a3f0` when stripped.
[[nodiscard]] std::string function_name(const Frame& frame);

/// `app.rb:18 load_catalog`, or `rb_str_new (libruby)` when the source is unknown.
[[nodiscard]] std::string frame_title(const Frame& frame);

/// Tells allocators, libraries and the user's own code apart, once for each frame.
class FrameRoles {
 public:
  explicit FrameRoles(const std::vector<Frame>& frames);

  /// The stack from the first frame that is not a way to call malloc; never empty unless it was.
  [[nodiscard]] StackView without_wrappers(StackView stack) const;

  /// The position of the innermost frame that is, in order of preference: the user's script, any
  /// script, the user's native code, a library's named function.
  [[nodiscard]] size_t lead(StackView stack) const;

 private:
  enum class Role : uint8_t {
    kAllocator,
    kStandardTemplate,
    kStripped,
    kLibrary,
    kOwnStripped,
    kOwn,
    kBuiltInMethod,
    kLibraryScript,
    kOwnScript,
  };
  static Role role_of(const Frame& frame);

  const std::vector<Frame>& frames_;
  std::vector<Role> roles_;
};

}  // namespace cowherd

// What the far end of a descriptor can show.
#pragma once

#include <cstddef>

namespace cowherd {

/// The default is right for a file or a pipe.
struct Terminal {
  size_t width = 100;
  bool colour = false;

  /// Follows the window's size, COLUMNS, NO_COLOR and TERM=dumb.
  [[nodiscard]] static Terminal of(int descriptor);
};

}  // namespace cowherd

#include "tools/support/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "allocator/os/size_text.h"

namespace cowherd {
namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Terminal Terminal::of(int descriptor) {
  Terminal terminal;
  if (winsize size{}; ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    terminal.width = size.ws_col;
  }
  terminal.width = std::max<size_t>(parse_size(setting("COLUMNS")).value_or(terminal.width), 40);
  terminal.colour =
      isatty(descriptor) != 0 && setting("NO_COLOR").empty() && setting("TERM") != "dumb";
  return terminal;
}

}  // namespace cowherd

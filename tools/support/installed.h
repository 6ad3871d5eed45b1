// Tells the user's own code from what came with the system or from a package manager.
#pragma once

#include <algorithm>
#include <string_view>

namespace cowherd {

inline bool is_installed(std::string_view path) {
  constexpr std::string_view kStarts[] = {
      "/lib", "/bin/", "/sbin/", "/usr/lib", "/usr/bin/", "/usr/sbin/", "/usr/share/", "<", "["};
  constexpr std::string_view kParts[] = {"/gems/", "/site-packages/", "/dist-packages/",
                                         "/lib/ruby/", "/lib/python3"};
  return std::ranges::any_of(kStarts, [&](auto start) { return path.starts_with(start); }) ||
         std::ranges::any_of(kParts, [&](auto part) { return path.find(part) != path.npos; });
}

/// A method written in C has no file, and code given to eval has a name such as `(erb)`.
inline bool is_own_script(std::string_view file) {
  return !file.empty() && !file.starts_with('(') && !is_installed(file);
}

}  // namespace cowherd

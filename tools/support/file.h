// Whole files, read and replaced. Functions that return no optional throw Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cowherd {

/// With kAnyone, a file that exists keeps its permissions, and a new one follows the umask.
enum class Readers { kOwner, kAnyone };

/// For files such as those of /proc, whose absence is no fault. Leaves the reason in errno.
[[nodiscard]] std::optional<std::string> try_read_file(const std::string& path,
                                                       size_t largest = SIZE_MAX);

[[nodiscard]] std::string read_file(const std::string& path, size_t largest);

/// Fails as replace_file() would, but before the work is done, and changes nothing.
void check_writable(const std::string& path);

/// Readers see the old contents or the new, never a part. A device or pipe is simply written to.
void replace_file(const std::string& path, std::string_view contents, Readers readers);

/// Writes to standard output when `path` is empty or `-`. False when its reader has gone.
bool write_output(const std::string& path, std::string_view contents);

}  // namespace cowherd

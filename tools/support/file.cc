#include "tools/support/file.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "allocator/os/descriptor.h"
#include "tools/support/error.h"

namespace cowherd {
namespace {

[[noreturn]] void cannot_write(const std::string& path, int reason) {
  throw Error("cannot write {}: {}", path, std::strerror(reason));
}

bool write_all(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file, contents.data(), contents.size()));
    if (written < 0) return false;
    contents.remove_prefix(written);
  }
  return true;
}

/// Whether renaming a file over `path` would destroy a device, or miss an open descriptor.
bool is_stream(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  if (S_ISDIR(status.st_mode)) cannot_write(path, EISDIR);
  if (access(path.c_str(), W_OK) != 0) cannot_write(path, errno);
  return !S_ISREG(status.st_mode) || path.starts_with("/dev/std") || path.starts_with("/dev/fd/");
}

/// A new file beside the one that it will replace, removed unless it is committed.
class Replacement {
 public:
  Replacement(const std::string& path, Readers readers) : target_(path) {
    if (char resolved[PATH_MAX]; realpath(path.c_str(), resolved) != nullptr) target_ = resolved;
    uint64_t random = 0;
    if (getentropy(&random, sizeof random) != 0) cannot_write(path, errno);
    name_ = fmt::format("{}.cowherd-{:x}", target_.substr(0, target_.rfind('/') + 1), random);
    file_ = os::Descriptor(open(name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                readers == Readers::kOwner ? 0600 : 0666));
    if (!file_) cannot_write(path, errno);
    if (struct stat old; readers == Readers::kAnyone && stat(target_.c_str(), &old) == 0) {
      // Only root can give a file away, and some file systems have no modes.
      std::ignore = fchown(file_.get(), old.st_uid, old.st_gid);
      fchmod(file_.get(), old.st_mode & 0777);
    }
  }
  ~Replacement() { unlink(name_.c_str()); }

  [[nodiscard]] bool commit(std::string_view contents) {
    return write_all(file_.get(), contents) && close(file_.release()) == 0 &&
           rename(name_.c_str(), target_.c_str()) == 0;
  }

 private:
  std::string target_;
  std::string name_;
  os::Descriptor file_;
};

}  // namespace

std::optional<std::string> try_read_file(const std::string& path, size_t largest) {
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  std::string contents;
  if (static_cast<size_t>(status.st_size) <= largest) {
    contents.reserve(status.st_size);
    for (char block[1 << 16]; contents.size() <= largest;) {
      const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), block, sizeof block));
      if (size < 0) return std::nullopt;
      if (size == 0) return contents;
      contents.append(block, size);
    }
  }
  errno = EFBIG;
  return std::nullopt;
}

std::string read_file(const std::string& path, size_t largest) {
  if (auto contents = try_read_file(path, largest)) return std::move(*contents);
  if (errno == EFBIG) {
    throw Error("cannot read {}: it is larger than the limit of {} MiB", path, largest >> 20);
  }
  throw Error("cannot read {}: {}", path, std::strerror(errno));
}

void check_writable(const std::string& path) {
  if (!is_stream(path)) const Replacement trial(path, Readers::kOwner);
}

void replace_file(const std::string& path, std::string_view contents, Readers readers) {
  if (is_stream(path)) {
    const os::Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!file || !write_all(file.get(), contents)) cannot_write(path, errno);
  } else if (Replacement replacement(path, readers); !replacement.commit(contents)) {
    cannot_write(path, errno);
  }
}

bool write_output(const std::string& path, std::string_view contents) {
  if (!path.empty() && path != "-") {
    replace_file(path, contents, Readers::kAnyone);
    return true;
  }
  const bool written = write_all(STDOUT_FILENO, contents);
  if (!written && errno != EPIPE) cannot_write("to standard output", errno);
  return written;
}

}  // namespace cowherd

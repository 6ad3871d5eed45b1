// Code that runs inside another program's calls must leave its errno alone.
#pragma once

#include <cerrno>

namespace cowherd::os {

class [[nodiscard]] KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace cowherd::os

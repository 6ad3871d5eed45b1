// System calls are made directly here: libc's wrappers are cancellation points, and may be hooked.

#include "preload/greeting.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace cowherd::preload {
namespace {

class Temporary {
 public:
  explicit Temporary(long descriptor) : descriptor_(static_cast<int>(descriptor)) {}
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary() {
    if (descriptor_ >= 0) syscall(SYS_close, descriptor_);
  }
  [[nodiscard]] int get() const { return descriptor_; }

 private:
  int descriptor_;
};

template <class Call>
bool patiently(const Address& address, Call call) {
  for (int slice = 0; slice < kMostWaitSlices; ++slice) {
    if (call() >= 0) return true;
    if ((errno != EAGAIN && errno != EINTR) || !profiler_is_running(address)) break;
  }
  return false;
}

template <class Shared>
Shared* map_shared(const Temporary& file) {
  const long start = syscall(SYS_mmap, nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED,
                             file.get(), 0L);
  if (start == -1) return nullptr;
  syscall(SYS_madvise, start, sizeof(Shared), MADV_DONTFORK);
  return reinterpret_cast<Shared*>(start);
}

std::optional<Welcome> receive_welcome(const Address& address, const Temporary& socket) {
  Welcome welcome;
  ucred sender{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = 0};
  int files[2] = {-1, -1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof sender) + CMSG_SPACE(sizeof files)];
  iovec body{&welcome.settings, sizeof welcome.settings};
  msghdr message{nullptr, 0, &body, 1, control, sizeof control, 0};
  const auto receive = [&] {
    return syscall(SYS_recvmsg, socket.get(), &message, MSG_CMSG_CLOEXEC);
  };
  if (!patiently(address, receive)) return std::nullopt;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
    const size_t bytes = part->cmsg_len - CMSG_LEN(0);
    if (part->cmsg_type == SCM_CREDENTIALS) std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
    if (part->cmsg_type == SCM_RIGHTS && bytes <= sizeof files) {
      std::memcpy(files, CMSG_DATA(part), bytes);
    }
  }
  const Temporary ring(files[0]);
  const Temporary bell(files[1]);
  // Once `cowherd` has ended, anybody may take its socket's name.
  if (sender.uid != address.user && sender.uid != geteuid()) return std::nullopt;
  welcome.bell = map_shared<Bell>(bell);
  if (welcome.bell != nullptr) welcome.ring = map_shared<Ring>(ring);
  return welcome.ring != nullptr ? std::optional(welcome) : std::nullopt;
}

}  // namespace

std::optional<Address> profiler_address() {
  const char* text = std::getenv(kAddressVariable);
  Address address;
  if (text == nullptr ||
      std::sscanf(text, kAddressFormat, &address.pid, &address.user, &address.nonce) != 3) {
    return std::nullopt;
  }
  return address;
}

bool profiler_is_running(const Address& address) {
  char text[128];
  std::snprintf(text, sizeof text, "/proc/%d/stat", address.pid);
  const Temporary file(syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC));
  const long length = syscall(SYS_read, file.get(), text, sizeof text - 1);
  if (length <= 0) return syscall(SYS_kill, address.pid, 0) == 0 || errno != ESRCH;
  text[length] = '\0';
  const char* name_end = std::strrchr(text, ')');
  return name_end == nullptr || std::strchr("TtZX", name_end[2]) == nullptr;
}

std::optional<Welcome> greet(const Address& address, uint64_t fork_token) {
  const Temporary socket(syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const timeval slice{0, kWaitSliceMicroseconds};
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &slice, sizeof slice);
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &slice, sizeof slice);
  // This also gives the socket a name to answer to.
  setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  sockaddr_un name;
  const socklen_t name_length = address.to_socket_name(name);
  if (syscall(SYS_connect, socket.get(), &name, name_length) != 0) return std::nullopt;
  const Greeting greeting{.fork_token = fork_token};
  const auto send = [&] {
    return syscall(SYS_sendto, socket.get(), &greeting, sizeof greeting, MSG_NOSIGNAL, nullptr, 0);
  };
  return patiently(address, send) ? receive_welcome(address, socket) : std::nullopt;
}

}  // namespace cowherd::preload

#include "tools/record/switchboard.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include <cstring>

#include "allocator/os/keep_errno.h"
#include "tools/support/error.h"

namespace cowherd::recording {
namespace {

/// It has no name for others to open, and a size that the program cannot change under us.
os::Descriptor make_shared_file(size_t bytes) {
  os::Descriptor file(memfd_create("cowherd", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool ready = file && ftruncate(file.get(), static_cast<off_t>(bytes)) == 0 &&
                     fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
  return ready ? std::move(file) : os::Descriptor();
}

}  // namespace

Switchboard::Switchboard(preload::Settings settings)
    : settings_(settings),
      address_{getpid(), getuid()},
      socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      bell_file_(make_shared_file(sizeof(preload::Bell))),
      bell_(map_shared<preload::Bell>(bell_file_)),
      chime_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  const int on = 1;
  sockaddr_un name;
  if (!bell_ || !chime_ || getrandom(&address_.nonce, sizeof address_.nonce, 0) < 0 ||
      setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      bind(socket_.get(), reinterpret_cast<sockaddr*>(&name), address_.to_socket_name(name)) != 0) {
    throw Error(ExitStatus::kCannotProfile, "cannot open a channel for the program: {}",
                std::strerror(errno));
  }
  listener_ = std::thread(&Switchboard::pass_bell_on, this);
}

Switchboard::~Switchboard() {
  closing_ = true;
  bell_->ring();
  listener_.join();
}

std::string Switchboard::address() const {
  char text[64];
  std::snprintf(text, sizeof text, preload::kAddressFormat, address_.pid, address_.user,
                address_.nonce);
  return text;
}

void Switchboard::pass_bell_on() {
  const timespec limit{1, 0};
  while (!closing_) {
    bell_->rung.sleep_while(0, &limit);
    if (bell_->rung.exchange(0) != 0) eventfd_write(chime_.get(), 1);
  }
}

void Switchboard::silence_bell() {
  eventfd_t count = 0;
  eventfd_read(chime_.get(), &count);
}

std::optional<Caller> Switchboard::next_caller() {
  Caller caller;
  ucred sender{};
  // With no room for descriptors, the kernel closes any that were sent.
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof sender)];
  iovec body{&caller.greeting, sizeof caller.greeting};
  msghdr message{&caller.name, sizeof caller.name, &body, 1, control, sizeof control, 0};
  const ssize_t bytes = recvmsg(socket_.get(), &message, 0);
  if (bytes < 0) return std::nullopt;
  if (bytes != sizeof caller.greeting) caller.greeting.version = 0;
  if (const cmsghdr* part = CMSG_FIRSTHDR(&message); part && part->cmsg_type == SCM_CREDENTIALS) {
    std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
  }
  caller.pid = sender.pid;
  caller.name_length = message.msg_namelen;
  return caller;
}

bool Switchboard::answer(const Caller& caller, std::span<const int> files) {
  sockaddr_un name = caller.name;
  alignas(cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {};
  iovec body{&settings_, sizeof settings_};
  msghdr message{&name, caller.name_length, &body, 1, control, 0, 0};
  if (!files.empty()) {
    message.msg_controllen = sizeof control;
    cmsghdr* part = CMSG_FIRSTHDR(&message);
    part->cmsg_len = CMSG_LEN(files.size_bytes());
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(part), files.data(), files.size_bytes());
  }
  return sendmsg(socket_.get(), &message, MSG_NOSIGNAL) >= 0;
}

SharedMemory<preload::Ring> Switchboard::welcome(const Caller& caller) {
  const os::Descriptor file = make_shared_file(sizeof(preload::Ring));
  SharedMemory<preload::Ring> ring = file ? map_shared<preload::Ring>(file) : nullptr;
  if (ring && answer(caller, std::array{file.get(), bell_file_.get()})) return ring;
  const os::KeepErrno keep;
  refuse(caller);
  return nullptr;
}

void Switchboard::refuse(const Caller& caller) { answer(caller, {}); }

}  // namespace cowherd::recording

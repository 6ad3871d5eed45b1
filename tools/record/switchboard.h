// Our end of preload/records.h: the socket that processes greet, their rings, and the bell.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "preload/records.h"
#include "tools/record/shared_memory.h"

namespace cowherd::recording {

struct Caller {
  pid_t pid = 0;  ///< As the kernel vouches for it.
  preload::Greeting greeting;
  sockaddr_un name{};
  socklen_t name_length = 0;
};

class Switchboard {
 public:
  explicit Switchboard(preload::Settings settings);
  ~Switchboard();

  /// The value for preload::kAddressVariable.
  [[nodiscard]] std::string address() const;
  /// These become readable at a greeting, and at the bell.
  [[nodiscard]] std::array<int, 2> descriptors() const { return {socket_.get(), chime_.get()}; }

  /// Comes before the rings are read, so that no later ring of the bell is missed.
  void silence_bell();

  [[nodiscard]] std::optional<Caller> next_caller();
  /// Lets the caller go on, with a new ring. Null if there is none to be had; errno says why.
  [[nodiscard]] SharedMemory<preload::Ring> welcome(const Caller& caller);
  void refuse(const Caller& caller);

 private:
  bool answer(const Caller& caller, std::span<const int> files);
  void pass_bell_on();

  preload::Settings settings_;
  preload::Address address_;
  os::Descriptor socket_;
  os::Descriptor bell_file_;
  SharedMemory<preload::Bell> bell_;
  os::Descriptor chime_;
  std::atomic<bool> closing_ = false;
  std::thread listener_;  ///< poll() cannot wait for a futex, so this does.
};

}  // namespace cowherd::recording

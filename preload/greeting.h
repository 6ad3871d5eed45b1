// Finding the `cowherd` process, and getting shared memory from it.
#pragma once

#include <cstdint>
#include <optional>

#include "preload/records.h"

namespace cowherd::preload {

/// The wait between checks that `cowherd` still runs, and how many of them a process will bear.
inline constexpr long kWaitSliceMicroseconds = 100'000;
inline constexpr int kMostWaitSlices = 100;

/// Both mappings stay out of forked children.
struct Welcome {
  Settings settings;
  Ring* ring = nullptr;
  Bell* bell = nullptr;
};

[[nodiscard]] std::optional<Address> profiler_address();

/// False when it is stopped or gone, so that waiting for it is futile.
[[nodiscard]] bool profiler_is_running(const Address& address);

[[nodiscard]] std::optional<Welcome> greet(const Address& address, uint64_t fork_token);

}  // namespace cowherd::preload

// This process's end of the ring that `cowherd` reads.
//
// Nothing here allocates, changes errno or is a cancellation point, and no wait is long: when
// `cowherd` is stopped or gone, records are dropped and the program runs on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "preload/records.h"

namespace cowherd::preload {

/// A stack as it is sent: `depth` return addresses, then source frames, in whole words.
struct EncodedStack {
  std::span<const std::byte> bytes;
  size_t depth = 0;
};

namespace channel {

/// Joins the run that the environment names. Empty when there is none, or it does not answer.
std::optional<Settings> open();
/// For a forked child, which starts with no channel. False if it stays without.
bool reopen(uint64_t fork_token);

[[nodiscard]] bool is_open();
/// False in a vfork child, which sees its parent's channel.
[[nodiscard]] bool is_own();

void send(Record record, std::span<const std::byte> payload = {});
void send_with_stack(Record record, EncodedStack stack);
/// Returns once `cowherd` has acted on this record and all before it; false if it gave up.
bool send_and_wait(Record record);

/// For a signal handler that would stop its thread, and so perhaps every other writer. If this is
/// true it must return instead: the signal is raised again once the record is written.
bool puts_off(int signal_number);

/// Keeps the data of the library that holds an address out of the program's figures.
void announce_own_library(void* address);
/// Zeroed memory that is not charged to the program, or null.
[[nodiscard]] void* map_own(size_t bytes);
void unmap_own(void* start, size_t bytes);

}  // namespace channel
}  // namespace cowherd::preload

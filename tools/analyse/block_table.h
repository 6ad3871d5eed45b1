// The recorded blocks that are live in one process, in a form that is cheap to fork.
#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tools/analyse/page_set.h"
#include "tools/analyse/stack_table.h"

namespace cowherd::analyse {

/// The forks of a run are numbered from 1, in order.
using ForkId = uint32_t;

struct Block {
  uint64_t address = 0;
  uint64_t size : 47 = 0;
  uint64_t generation : 16 = 0;  ///< Of the process that allocated it.
  uint64_t sampled : 1 = 0;      ///< Drawn by the byte sampler.
  StackId stack = kNoStack;
  ForkId born_after = 0;  ///< The latest fork of its process when it was allocated.

  [[nodiscard]] Range range() const { return {address, address + size}; }
};

/// Multiplying mixes upwards, and the table uses the low bits.
struct AddressHash {
  size_t operator()(uint64_t address) const { return address * 0x9e3779b97f4a7c15 >> 32; }
};

/// New blocks are in a hash table. Older ones are in a few sorted layers, each under half the size
/// of the one before, which copies of the table share: a copy has only its own bits for the freed.
class BlockTable {
 public:
  /// Returns the block that was still thought to be at this address, if it was a recent one.
  std::optional<Block> insert(const Block& block);
  std::optional<Block> take(uint64_t address);
  [[nodiscard]] const Block* find(uint64_t address) const;

  /// Moves every block into the layers, which makes copying cheap.
  void freeze();
  /// Visits the blocks in the layers that overlap a range, until `visit` returns false.
  void for_each_frozen(Range range, const std::function<bool(const Block&)>& visit) const;

 private:
  struct Layer {
    std::shared_ptr<const std::vector<Block>> blocks;
    std::vector<bool> freed;
    size_t live = 0;

    [[nodiscard]] std::optional<size_t> index_of(uint64_t address) const;
  };

  tsl::robin_map<uint64_t, Block, AddressHash> recent_;
  std::vector<Layer> layers_;
};

}  // namespace cowherd::analyse

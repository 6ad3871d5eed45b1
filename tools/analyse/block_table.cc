#include "tools/analyse/block_table.h"

#include <algorithm>

namespace cowherd::analyse {
namespace {

/// A block takes a third of the memory in a layer.
constexpr size_t kMostRecent = 250'000;
/// A small table is kept nearly empty, since each collision costs a mispredicted branch.
constexpr size_t kMostSparseBuckets = 16384;

constexpr auto by_address = [](const Block& left, const Block& right) {
  return left.address < right.address;
};

}  // namespace

std::optional<size_t> BlockTable::Layer::index_of(uint64_t address) const {
  const auto found = std::ranges::lower_bound(*blocks, address, {}, &Block::address);
  const size_t index = found - blocks->begin();
  if (found == blocks->end() || found->address != address || freed[index]) return std::nullopt;
  return index;
}

std::optional<Block> BlockTable::insert(const Block& block) {
  if (recent_.size() >= kMostRecent) freeze();
  if (recent_.bucket_count() < kMostSparseBuckets && recent_.size() * 8 > recent_.bucket_count()) {
    recent_.rehash(2 * recent_.bucket_count());
  }
  auto [entry, is_new] = recent_.try_emplace(block.address, block);
  return is_new ? std::nullopt : std::optional(std::exchange(entry.value(), block));
}

std::optional<Block> BlockTable::take(uint64_t address) {
  if (const auto entry = recent_.find(address); entry != recent_.end()) {
    const Block block = entry->second;
    recent_.erase(address);
    return block;
  }
  for (size_t depth = layers_.size(); depth-- > 0;) {
    Layer& layer = layers_[depth];
    if (const std::optional<size_t> index = layer.index_of(address)) {
      layer.freed[*index] = true;
      --layer.live;
      return (*layer.blocks)[*index];
    }
  }
  return std::nullopt;
}

const Block* BlockTable::find(uint64_t address) const {
  if (const auto entry = recent_.find(address); entry != recent_.end()) return &entry->second;
  for (size_t depth = layers_.size(); depth-- > 0;) {
    const Layer& layer = layers_[depth];
    if (const auto index = layer.index_of(address)) return &(*layer.blocks)[*index];
  }
  return nullptr;
}

void BlockTable::freeze() {
  if (recent_.empty()) return;
  std::vector<Block> blocks;
  blocks.reserve(recent_.size());
  for (const auto& entry : std::exchange(recent_, {})) blocks.push_back(entry.second);
  std::sort(blocks.begin(), blocks.end(), by_address);
  for (; !layers_.empty() && layers_.back().live <= 2 * blocks.size(); layers_.pop_back()) {
    const Layer& older = layers_.back();
    const auto newer = static_cast<ptrdiff_t>(blocks.size());
    blocks.reserve(newer + older.live);
    for (size_t index = 0; index < older.freed.size(); ++index) {
      if (!older.freed[index]) blocks.push_back((*older.blocks)[index]);
    }
    std::inplace_merge(blocks.begin(), blocks.begin() + newer, blocks.end(), by_address);
  }
  const size_t count = blocks.size();
  layers_.push_back(
      {std::make_shared<std::vector<Block>>(std::move(blocks)), std::vector<bool>(count), count});
}

void BlockTable::for_each_frozen(Range range,
                                 const std::function<bool(const Block&)>& visit) const {
  for (const Layer& layer : layers_) {
    const std::vector<Block>& blocks = *layer.blocks;
    size_t index =
        std::ranges::upper_bound(blocks, range.start, {}, &Block::address) - blocks.begin();
    for (index -= index > 0; index < blocks.size() && blocks[index].address < range.end; ++index) {
      if (layer.freed[index] || blocks[index].range().end <= range.start) continue;
      if (!visit(blocks[index])) return;
    }
  }
}

}  // namespace cowherd::analyse

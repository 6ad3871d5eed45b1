#include "tools/analyse/baseline.h"

namespace cowherd::analyse {

const Baseline::Chunk* Baseline::chunk(ChunkNumber number) const {
  const auto found = chunks_.find(number);
  return found != chunks_.end() ? found->second.get() : nullptr;
}

bool Baseline::holds(PageNumber page) const {
  const Chunk* around = chunk(page / kChunkPages);
  return around != nullptr && around->held[page % kChunkPages];
}

const SavedPage* Baseline::saved(PageNumber page) const {
  const Chunk* around = chunk(page / kChunkPages);
  if (around == nullptr) return nullptr;
  const auto found = around->saved.find(page);
  return found != around->saved.end() ? found->second.get() : nullptr;
}

Baseline::Chunk& Baseline::unshare(std::shared_ptr<Chunk>& chunk) {
  if (chunk.use_count() != 1) chunk = std::make_shared<Chunk>(chunk ? *chunk : Chunk{});
  return *chunk;
}

void Baseline::begin_versions(ChunkNumber number, const ChunkBits& pages, ForkId fork) {
  if (pages.none()) return;
  Chunk& own = unshare(chunks_[number]);
  for_each_page(pages, [&](size_t index) {
    own.lineage[index] = {own.held[index] ? own.lineage[index].origin : fork, fork};
  });
  own.held |= pages;
}

void Baseline::save(PageNumber page, std::shared_ptr<const SavedPage> copy) {
  unshare(chunks_.at(page / kChunkPages)).saved[page] = std::move(copy);
}

void Baseline::forget(std::shared_ptr<Chunk>& chunk, const ChunkBits& pages) {
  if ((chunk->held & pages).none()) return;
  Chunk& own = unshare(chunk);
  own.held &= ~pages;
  std::erase_if(own.saved, [&](const auto& entry) { return pages[entry.first % kChunkPages]; });
}

void Baseline::forget(Range range) {
  for (auto& [number, chunk] : chunks_in(chunks_, range)) forget(chunk, pages_in(number, range));
}

void Baseline::forget_all_but(const PageSet& present) {
  for (auto& [number, chunk] : chunks_) forget(chunk, ~present.chunk(number));
  std::erase_if(chunks_, [](const auto& entry) { return entry.second->held.none(); });
}

}  // namespace cowherd::analyse

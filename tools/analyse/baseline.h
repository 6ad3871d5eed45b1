// The pages that a process had at its latest fork, as parent or as child, and where each came from.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "tools/analyse/block_table.h"
#include "tools/analyse/page_set.h"
#include "tools/analyse/verdict.h"

namespace cowherd::analyse {

/// Physical addresses are for root alone, so pages are told apart by descent. Two processes hold
/// the same inherited page if their origins agree, and the same copy of it if their versions do
/// and neither has it exclusively.
struct Lineage {
  ForkId origin = 0;   ///< The first fork that passed this address on.
  ForkId version = 0;  ///< The latest fork that found it exclusive, and so began a version.
};

struct SavedPage {
  std::vector<std::byte> bytes;
  Verdict birth;  ///< How this version came to differ from the one before.
};

/// Copies share their chunks until they change them.
class Baseline {
 public:
  struct Chunk {
    ChunkBits held;
    std::array<Lineage, kChunkPages> lineage;
    std::map<PageNumber, std::shared_ptr<const SavedPage>> saved;  ///< Selected pages only.
  };
  using Chunks = std::map<ChunkNumber, std::shared_ptr<Chunk>>;

  [[nodiscard]] const Chunks& chunks() const { return chunks_; }
  [[nodiscard]] const Chunk* chunk(ChunkNumber number) const;
  [[nodiscard]] bool holds(PageNumber page) const;
  [[nodiscard]] const SavedPage* saved(PageNumber page) const;

  void begin_versions(ChunkNumber number, const ChunkBits& pages, ForkId fork);
  /// The page must be held. A null copy forgets the earlier one.
  void save(PageNumber page, std::shared_ptr<const SavedPage> copy);

  /// A page that has gone is no longer inherited, whatever comes to its address.
  void forget(Range range);
  void forget_all_but(const PageSet& present);

 private:
  static Chunk& unshare(std::shared_ptr<Chunk>& chunk);
  static void forget(std::shared_ptr<Chunk>& chunk, const ChunkBits& pages);

  Chunks chunks_;
};

}  // namespace cowherd::analyse

#include "collector/counted/heap.h"

#include "collector/last_error.h"

namespace cowherd::counted {
namespace {

constexpr size_t kLargestRefill = 32 * kKiB;
constexpr size_t kLeastGrowth = 4 * kMiB;

size_t counts_bytes(const Block& block) { return block.slot_count * sizeof(Count); }

}  // namespace

constinit PageMap page_map;
constinit std::atomic<bool> page_map_is_open = false;
alignas(64) constinit os::Mutex heap_lock;
constinit Heap* heap = nullptr;

Heap::Heap(const gc::Settings& settings)
    : settings_(settings),
      pages_(page_map, {.source = settings.page_source == COW_SOURCE_MALLOC ? PageSource::kMalloc
                                                                            : PageSource::kMmap,
                        .descriptor_bytes = sizeof(Block)}),
      collect_at_bytes_(kLeastGrowth) {}

cow_type Heap::add_type(const cow_type_info& info, bool is_class) {
  if (info.conservative) return gc::fail("a counted type cannot be conservative");
  if (!is_class_.reserve_more(1)) return gc::fail("cannot register a type: out of memory");
  const cow_type type = types_.add(info);
  if (type != 0) is_class_.push(is_class);
  return type;
}

bool Heap::within_limit(size_t more_bytes) const {
  return settings_.heap_limit == 0 || pages_.used_bytes() + more_bytes <= settings_.heap_limit;
}

void Heap::refill(Shelf& shelf, cow_type type, SizeClass size_class) {
  size_t wanted = std::max<size_t>(1, shelf.refill_bytes / slot_size_of(size_class));
  shelf.refill_bytes = std::min(2 * shelf.refill_bytes, kLargestRefill);
  const auto wants_more = [&] { return wanted != 0 && shelf.size < shelf.capacity / 2; };
  while (wants_more()) {
    Block* block = take_block(type, size_class, shelf.size == 0);
    if (block == nullptr) break;
    for (SlotRange run; wants_more(); wanted -= run.size()) {
      run = block->next_free_run(run.end, std::min(wanted, kWordBits));
      if (run.empty()) break;
      lend(*block, run);
      for_each_word(run, [&](size_t index, uint64_t slots) {
        shelf.put({block, index * kWordBits, slots});
      });
    }
    block->bin->file(*block);
  }
  std::reverse(shelf.words.begin(), shelf.words.begin() + shelf.size);  // Lowest address first.
}

Block* Heap::take_block(cow_type type, SizeClass size_class, bool may_grow) {
  Bin* bin = types_.bin(types_[type], size_class);
  if (bin == nullptr) return nullptr;
  Span* span = bin->take_fullest();
  if (span == nullptr && may_grow && pages_.dirty_bytes() == 0) {
    span = sealing_.instead_of_growing(*bin, pages_.used_bytes());
  }
  if (span != nullptr || !may_grow) return static_cast<Block*>(span);
  if (!within_limit(span_bytes_for(slot_size_of(size_class), pages_.page_size()))) return nullptr;
  Block* block = adopt(pages_.allocate_slots(size_class), type);
  if (block == nullptr) return nullptr;
  block->bin = bin;
  block->size_class = size_class;
  block->way = (type + size_class) % cow::detail::ThreadState::kWays;
  return block;
}

Slot Heap::take_large(cow_type type, size_t bytes) {
  if (bytes > PageHeap::kLargestRequest || !within_limit(align_up(bytes, pages_.page_size()))) {
    return {};
  }
  Block* block = adopt(pages_.allocate_large(align_up(bytes, gc::kWordBytes)), type);
  if (block != nullptr) lend(*block, {0, 1});
  return {block, 0};
}

Block* Heap::adopt(Span* span, cow_type type) {
  if (span == nullptr) return nullptr;
  auto& block = static_cast<Block&>(*span);
  block.counts = static_cast<Count*>(counts_.allocate(counts_bytes(block)));
  if (block.counts == nullptr) {
    pages_.release(block);
    return nullptr;
  }
  block.type = &types_[type];
  block.is_class = is_class_[type - 1];
  block.searched = block.type->has_references();
  review_free_pages();
  return &block;
}

void Heap::lend(Block& block, SlotRange slots) {
  block.allocated().set(slots);
  block.used += slots.size();
  stats_.live_objects += slots.size();
  stats_.live_bytes += slots.size() * block.slot_size;
  if (stats_.live_bytes >= collect_at_bytes_ && !collection_due()) due_ = true;
}

void Heap::give_back(Shelf::Word word) {
  Block& block = *word.block;
  const size_t count = std::popcount(word.slots);
  block.bits[word.first / kWordBits] &= ~word.slots;
  block.used -= count;
  stats_.live_objects -= count;
  stats_.live_bytes -= count * block.slot_size;
  if (block.used == 0) return release(block);
  if (block.bin != nullptr) block.bin->file(block);
}

void Heap::give_back(Shelf& shelf, size_t words) {
  for (size_t index = 0; index < words; ++index) give_back(shelf.words[index]);
  std::copy(shelf.words.begin() + words, shelf.words.begin() + shelf.size, shelf.words.begin());
  shelf.size -= words;
}

void Heap::release(Block& block) {
  if (block.bin != nullptr) block.bin->remove(block);
  counts_.release(block.counts, counts_bytes(block));
  pages_.release(block);
  review_free_pages();
}

void Heap::review_free_pages() {
  if (settings_.return_pages == COW_ON) retention_.review(pages_);
}

void Heap::trim() {
  for_each_block([](const Block& block) { block.purge_holes(); });
  retention_.release_all(pages_);
}

void Heap::collected(size_t objects, uint64_t pause_ns) {
  ++stats_.collections;
  stats_.collected_objects += objects;
  stats_.max_pause_ns = std::max(stats_.max_pause_ns, pause_ns);
}

void Heap::collect_after_growing(double share) {
  const auto growth = static_cast<size_t>(static_cast<double>(stats_.live_bytes) * share);
  collect_at_bytes_ = stats_.live_bytes + std::max(growth, kLeastGrowth);
  due_ = false;
}

cow_counted_stats Heap::stats() const {
  cow_counted_stats stats = stats_;
  stats.heap_bytes = pages_.used_bytes() + pages_.dirty_bytes();
  return stats;
}

void Heap::before_fork() {
  for_each_block([](Block& block) {
    if (block.bin != nullptr) seal(block);
  });
}

void Heap::after_fork(bool in_child) {
  in_child ? sealing_.after_fork_in_child() : sealing_.after_fork_in_parent();
}

}  // namespace cowherd::counted

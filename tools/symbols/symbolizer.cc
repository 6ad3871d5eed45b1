#include "tools/symbols/symbolizer.h"

#include <fmt/format.h>

#include <chrono>
#include <set>

#include "tools/support/text.h"
#include "tools/symbols/debug_info.h"

namespace cowherd::symbols {

constexpr size_t kMostOpen = 16;

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

void Symbolizer::look_up(const std::vector<CodeAddress>& addresses, const Progress& progress) {
  using Clock = std::chrono::steady_clock;
  std::set<CodeAddress> wanted;
  for (const CodeAddress& address : addresses) {
    if (address.module != nullptr && !known_.contains(address)) wanted.insert(address);
  }
  auto last_told = Clock::now();
  size_t done = 0;
  for (const CodeAddress& address : wanted) {
    if (progress && Clock::now() - last_told > std::chrono::seconds(1)) {
      progress(fmt::format("naming addresses in {}, {} of {}", base_name(address.module->path),
                           done, wanted.size()));
      last_told = Clock::now();
    }
    // Debug information is slow to open and large once open, so a few modules' is kept.
    if (!open_.contains(address.module)) {
      if (open_.size() >= kMostOpen) open_.erase(std::prev(open_.end()));
      open_[address.module] = std::make_unique<DebugInfo>(*address.module);
    }
    known_[address] = open_[address.module]->frames_at(address.offset);
    ++done;
  }
}

Capture Symbolizer::finish(Draft draft, const Progress& progress) {
  look_up(draft.addresses, progress);
  Capture& capture = draft.capture;
  std::vector<Frame> frames;
  std::vector<uint32_t> starts{0};
  for (size_t index = 0; index < capture.frames.size(); ++index) {
    if (const auto named = known_.find(draft.addresses[index]); named != known_.end()) {
      frames.insert(frames.end(), named->second.begin(), named->second.end());
    } else {
      frames.push_back(std::move(capture.frames[index]));
    }
    starts.push_back(frames.size());
  }
  const auto expand = [&](Stack& stack) {
    for (const uint32_t call : std::exchange(stack, {})) {
      for (uint32_t frame = starts[call]; frame < starts[call + 1]; ++frame) stack.push_back(frame);
    }
  };
  for (Site& site : capture.sites) expand(site.stack);
  for (Writer& writer : capture.writers) expand(writer.stack);
  capture.frames = std::move(frames);
  return std::move(capture);
}

}  // namespace cowherd::symbols

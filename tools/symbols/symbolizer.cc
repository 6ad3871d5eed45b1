#include "tools/symbols/symbolizer.h"

#include <fmt/format.h>

#include <set>

#include "tools/support/text.h"
#include "tools/symbols/debug_info.h"

namespace cowherd::symbols {

constexpr size_t kMostOpen = 16;

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

std::string Symbolizer::progress() const {
  const Module* module = current_;
  if (module == nullptr) return "preparing the report";
  return fmt::format("reading the symbols of {}, with {} addresses to go", base_name(module->path),
                     format_count(addresses_left_));
}

std::vector<Frame> Symbolizer::frames_at(CodeAddress address) {
  if (has_given_up_) return {{.module = address.module->path, .offset = address.offset}};
  current_ = address.module;
  // Debug information is slow to open and large once open, so a few modules' is kept.
  if (!open_.contains(address.module)) {
    if (open_.size() >= kMostOpen) open_.erase(std::prev(open_.end()));
    open_[address.module] = std::make_unique<DebugInfo>(*address.module);
  }
  return open_[address.module]->frames_at(address.offset);
}

void Symbolizer::look_up(const std::vector<CodeAddress>& addresses) {
  std::set<CodeAddress> wanted;
  for (const CodeAddress& address : addresses) {
    if (address.module != nullptr && !known_.contains(address)) wanted.insert(address);
  }
  addresses_left_ = wanted.size();
  for (const CodeAddress& address : wanted) {
    known_[address] = frames_at(address);
    --addresses_left_;
  }
  current_ = nullptr;
}

Capture Symbolizer::finish(Draft draft) {
  look_up(draft.addresses);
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

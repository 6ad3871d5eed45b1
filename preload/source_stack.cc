#include "preload/source_stack.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "preload/channel.h"

namespace cowherd::preload {
namespace {

/// Names that `cowherd` has been sent. They hold for the whole run, so a child keeps them.
constinit std::atomic<uint64_t> sent_names[8192] = {};

uint64_t mix_text(uint64_t hash, std::string_view text) {
  hash = mix(hash, text.size());
  uint64_t word = 0;
  for (; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    hash = mix(hash, word);
  }
  for (const char letter : text) word = word << 8 | static_cast<uint8_t>(letter);
  return mix(hash, word);
}

[[gnu::noinline]] void send_name(uint64_t name, SourceLanguage language, std::string_view function,
                                 std::string_view file) {
  char text[SourceStack::kLongestFunction + SourceStack::kLongestFile];
  char* end = std::ranges::copy(file, std::ranges::copy(function, text).out).out;
  channel::send({.kind = Kind::kName,
                 .detail = static_cast<uint8_t>(language),
                 .address = name,
                 .size = function.size()},
                std::as_bytes(std::span(text, end)));
}

}  // namespace

SourceFrame SourceStack::describe(SourceLanguage language, std::string_view function,
                                  std::string_view file, uint32_t line) {
  function.remove_suffix(function.size() - std::min(function.size(), kLongestFunction));
  file.remove_prefix(file.size() - std::min(file.size(), kLongestFile));
  const uint64_t hash = mix_text(mix_text(static_cast<uint64_t>(language) << 32, function), file);
  const SourceFrame frame{.name = hash, .line = line <= SourceFrame::kLastLine ? line : 0};
  std::atomic<uint64_t>& sent = sent_names[hash % std::size(sent_names)];
  if (sent.load(std::memory_order_acquire) != hash) {
    send_name(frame.name, language, function, file);
    sent.store(hash, std::memory_order_release);
  }
  return frame;
}

}  // namespace cowherd::preload

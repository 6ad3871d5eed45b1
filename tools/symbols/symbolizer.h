// The last stage of a run: addresses become names.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tools/capture/capture.h"
#include "tools/symbols/modules.h"

namespace cowherd::symbols {

/// A capture whose native frames are still empty.
struct Draft {
  Capture capture;
  std::vector<CodeAddress> addresses;  ///< One for each frame.
};

class DebugInfo;

/// Remembers its answers, so that each later capture of a run pays only for new addresses.
class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  [[nodiscard]] Capture finish(Draft draft);

  // Another thread may call these while finish() works.
  /// A line for a user who is kept waiting.
  [[nodiscard]] std::string progress() const;
  /// Addresses that have no name yet are left as offsets.
  void give_up() { has_given_up_ = true; }

 private:
  void look_up(const std::vector<CodeAddress>& addresses);
  std::vector<Frame> frames_at(CodeAddress address);

  std::atomic<const Module*> current_ = nullptr;
  std::atomic<size_t> addresses_left_ = 0;
  std::atomic<bool> has_given_up_ = false;
  std::map<const Module*, std::unique_ptr<DebugInfo>> open_;
  std::map<CodeAddress, std::vector<Frame>> known_;
};

}  // namespace cowherd::symbols

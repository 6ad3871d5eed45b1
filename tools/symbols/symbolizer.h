// The last stage of a run: addresses become names.
#pragma once

#include <functional>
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

  using Progress = std::function<void(const std::string&)>;

  /// `progress`, if any, is told about once a second while the work lasts.
  [[nodiscard]] Capture finish(Draft draft, const Progress& progress);

 private:
  void look_up(const std::vector<CodeAddress>& addresses, const Progress& progress);

  std::map<const Module*, std::unique_ptr<DebugInfo>> open_;
  std::map<CodeAddress, std::vector<Frame>> known_;
};

}  // namespace cowherd::symbols

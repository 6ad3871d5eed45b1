#include "tools/render/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "tools/render/rows.h"

namespace cowherd {
namespace {

/// The format has no escapes: `;` parts frames, and a number after a space is a count.
std::string folded_name(std::string name) {
  std::replace(name.begin(), name.end(), ';', ':');
  const size_t last = name.find_last_not_of("0123456789.");
  if (last == std::string::npos || name[last] == ' ') name += '_';
  return name;
}

}  // namespace

Profile profile_of(const Capture& capture) {
  Profile profile{capture.frames};
  std::unordered_map<std::string, uint32_t> labels;
  const auto label = [&](std::string_view text) {
    const auto [entry, is_new] = labels.try_emplace(std::string(text), profile.frames.size());
    if (is_new) profile.frames.push_back({.function = fmt::format("[{}]", text)});
    return entry->second;
  };
  const FrameRoles roles(capture.frames);
  for (const Site& site : capture.sites) {
    Sample& sample = profile.samples.emplace_back(Sample{.figures = Figures(site)});
    const StackView stack = roles.without_wrappers(site.stack);
    if (!site.type.empty()) sample.stack.push_back(label(site.type));
    sample.stack.insert(sample.stack.end(), stack.begin(), stack.end());
    if (sample.stack.empty()) sample.stack.push_back(label(site_name(site)));
    if (site.process) sample.pid = capture.processes[*site.process].pid;
  }
  for (const Writer& writer : capture.writers) {
    profile.samples.push_back(
        {writer.stack.empty() ? Stack{label(kUnknownWriter)} : writer.stack, Figures(writer)});
  }
  return profile;
}

Flames flames_of(const Capture& capture) {
  Profile profile = profile_of(capture);
  Flames flames{.samples = std::move(profile.samples)};
  std::unordered_map<std::string, uint32_t> index;
  const auto intern = [&](std::string_view name) {
    const auto [entry, is_new] = index.try_emplace(printable(name), flames.names.size());
    if (is_new) flames.names.push_back(entry->first);
    return entry->second;
  };
  constexpr uint32_t kUnnamed = UINT32_MAX;
  std::vector<std::array<uint32_t, 2>> names(profile.frames.size(), {kUnnamed, kUnnamed});
  for (Sample& sample : flames.samples) {
    for (uint32_t& entry : sample.stack) {
      const Frame& frame = profile.frames[entry];
      const bool with_line = !frame.file.empty() &&
                             (&entry == sample.stack.data() || frame.language != Language::kNative);
      uint32_t& name = names[entry][with_line ? 1 : 0];
      if (name == kUnnamed) name = intern(with_line ? frame_title(frame) : function_name(frame));
      entry = name;
    }
    std::reverse(sample.stack.begin(), sample.stack.end());
  }
  return flames;
}

std::string folded_stacks(const Capture& capture, Metric metric) {
  Flames flames = flames_of(capture);
  for (std::string& name : flames.names) name = folded_name(std::move(name));
  std::vector<std::pair<std::string, uint64_t>> lines;
  for (const Sample& sample : flames.samples) {
    if (sample.figures[metric].value == 0) continue;
    std::string& path = lines.emplace_back("", sample.figures[metric].value).first;
    for (const uint32_t name : sample.stack) (path += flames.names[name]) += ';';
    path.back() = ' ';
  }
  std::sort(lines.begin(), lines.end());
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i + 1 < lines.size() && lines[i + 1].first == lines[i].first) {
      lines[i + 1].second += lines[i].second;
    } else {
      fmt::format_to(std::back_inserter(text), "{}{}\n", lines[i].first, lines[i].second);
    }
  }
  return text;
}

}  // namespace cowherd

#include "tools/render/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace cowherd {
namespace {

class RowBuilder {
 public:
  RowBuilder(const Capture& capture, Metric metric)
      : frames_(capture.frames), roles_(capture.frames), metric_(metric) {}

  void add(const Site& site) {
    const StackView stack = roles_.without_wrappers(site.stack);
    const Frame* lead = stack.empty() ? nullptr : &frames_[stack[roles_.lead(stack)]];
    std::string title = lead ? frame_title(*lead) : site_name(site);
    if (lead && site.kind == SiteKind::kMapping) title += " [mapping]";
    if (!site.type.empty() && title != site.type) title += fmt::format(" [{}]", site.type);
    Row& row = add(std::move(title), lead, stack, Figures(site));
    row.kind = site.kind;
    row.type = site.type;
    row.causes += site.causes;
    row.compared_bytes += site.written_bytes ? site.copied_bytes.value : 0;
    row.written_bytes += std::min(site.written_bytes.value_or(0), site.copied_bytes.value);
    row.changed_bytes += site.changed_bytes;
  }

  /// When malloc is the writer, that is the finding, so nothing is folded away.
  void add(const Writer& writer) {
    const Frame* lead = writer.stack.empty() ? nullptr : &frames_[writer.stack.front()];
    add(lead ? frame_title(*lead) : std::string(kUnknownWriter), lead, writer.stack,
        Figures(writer));
  }

  std::vector<Row> finish() {
    for (Row& row : rows_) {
      if (row.stack.empty()) continue;
      size_t lead = roles_.lead(row.stack);
      if (lead == 0 && metric_ == Metric::kWritten) lead = first_outside_caller(row.stack);
      if (lead == 0) continue;
      if (metric_ == Metric::kWritten) {
        row.via = "from " + frame_title(frames_[row.stack[lead]]);
      } else if (const Frame* callee = telling_callee(row.stack, lead)) {
        row.via = "via " + function_name(*callee);
      }
    }
    std::stable_sort(rows_.begin(), rows_.end(), [&](const Row& a, const Row& b) {
      return a.figures[metric_].value > b.figures[metric_].value;
    });
    return std::move(rows_);
  }

 private:
  /// The innermost function, or for a line of a script the one that it called. May be null.
  [[nodiscard]] const Frame* telling_callee(StackView stack, size_t lead) const {
    const Language language = frames_[stack[lead]].language;
    const Frame& callee = frames_[stack[language == Language::kNative ? 0 : lead - 1]];
    const bool tells = language == Language::kNative || !callee.file.empty();
    return tells && callee.language == language && !callee.function.empty() ? &callee : nullptr;
  }

  /// Who called into libc, when the user's own code is nowhere in the stack; otherwise 0.
  [[nodiscard]] size_t first_outside_caller(StackView stack) const {
    const std::string& module = frames_[stack[0]].module;
    if (!base_name(module).starts_with("libc.")) return 0;
    for (size_t at = 1; at < stack.size(); ++at) {
      const Frame& frame = frames_[stack[at]];
      if (frame.module != module && !frame.function.empty()) return at;
    }
    return 0;
  }

  Row& add(std::string title, const Frame* lead, StackView stack, const Figures& figures) {
    // Files in different folders may share a name.
    const auto [entry, is_new] =
        index_.try_emplace(lead ? title + lead->file : title, rows_.size());
    if (is_new) {
      rows_.push_back({.title = std::move(title), .lead = lead, .stack = stack});
      heaviest_.push_back(0);
    }
    Row& row = rows_[entry->second];
    row.figures += figures;
    if (figures[metric_].value > heaviest_[entry->second]) {
      heaviest_[entry->second] = figures[metric_].value;
      row.stack = stack;
    }
    return row;
  }

  const std::vector<Frame>& frames_;
  FrameRoles roles_;
  Metric metric_;
  std::vector<Row> rows_;
  std::vector<uint64_t> heaviest_;
  std::unordered_map<std::string, size_t> index_;
};

}  // namespace

std::vector<Row> rows_by(const Capture& capture, Metric metric) {
  RowBuilder builder(capture, metric);
  if (metric == Metric::kWritten) {
    for (const Writer& writer : capture.writers) builder.add(writer);
  } else {
    for (const Site& site : capture.sites) builder.add(site);
  }
  return builder.finish();
}

Estimate total(const std::vector<Row>& rows, Metric metric) {
  Estimate sum;
  for (const Row& row : rows) sum += row.figures[metric];
  return sum;
}

std::string site_name(const Site& site) {
  if (!site.name.empty()) return site.name;
  if (!site.type.empty()) return site.type;
  switch (site.kind) {
    case SiteKind::kMalloc:
      return "malloc blocks with no stack";
    case SiteKind::kObject:
      return "objects with no stack";
    case SiteKind::kMapping:
      return "other mappings";
    case SiteKind::kData:
      return "data segments and stacks";
    case SiteKind::kHoles:
      return "holes between blocks";
    case SiteKind::kUnattributed:
      break;
  }
  return "unattributed";
}

}  // namespace cowherd

#include "tools/render/text_report.h"

#include <fmt/format.h>

#include "tools/render/advice.h"
#include "tools/render/findings.h"
#include "tools/render/tables.h"

namespace cowherd {
namespace {

constexpr size_t kRowsOnScreen = 6;
constexpr size_t kFewRows = 3;
constexpr size_t kDeepestStack = 12;
/// A shell copies less than this merely by starting its commands.
constexpr uint64_t kNotableBytes = 1 << 20;

void add_table(Page& page, const Table& table) {
  page.gap();
  page.table(table);
}

void add_sentence(Page& page, const std::string& sentence) {
  if (!sentence.empty()) page.paragraph(sentence);
}

/// Whether even the largest heap is known only to within a quarter.
bool is_rough(const Capture& capture) {
  Estimate largest;
  for (const Process& process : capture.processes) {
    if (process.heap.peak_bytes.value > largest.value) largest = process.heap.peak_bytes;
  }
  return largest.error > largest.value / 4;
}

Page start_page(const Capture& capture, Terminal terminal) {
  Page page(terminal);
  page.line(describe_run(capture), Style::kDim);
  page.paragraph(verdict(capture), Style::kBold);
  return page;
}

std::string finish_page(Page& page, const Capture& capture) {
  page.gap();
  for (const std::string& note : capture.notes) page.paragraph("Note: " + note, Style::kDim, 6);
  return page.finish();
}

void add_causes(Page& page, const Capture& capture) {
  add_table(page, cause_table(capture));
  add_sentence(page, describe_sides(capture));
}

void add_advice(Page& page, const std::vector<Advice>& advice) {
  page.gap();
  for (size_t i = 0; i < advice.size(); ++i) {
    page.paragraph(fmt::format("{}. Save up to {}. {}", i + 1, format_bytes(advice[i].saving_bytes),
                               advice[i].action),
                   Style::kBold, 3);
    if (i + 1 == advice.size() || advice[i + 1].check != advice[i].check) {
      page.verbatim("   Check: " + advice[i].check);
    }
  }
}

void add_stack(Page& page, const Capture& capture, const Row& row, Metric metric) {
  page.gap();
  page.line(fmt::format("{}  {}", format_figure(metric, row.figures[metric].value), row.title),
            Style::kBold);
  for (size_t depth = 0; depth < row.stack.size(); ++depth) {
    const Frame& frame = capture.frames[row.stack[depth]];
    const bool leads = frame_title(frame) == frame_title(*row.lead);
    if (depth < kDeepestStack || frame.language != Language::kNative || leads) {
      page.line((leads ? "  > " : "    ") + frame_title(frame),
                leads ? Style::kPlain : Style::kDim);
    } else if (depth == kDeepestStack) {
      page.line("    …", Style::kDim);
    }
  }
}

}  // namespace

std::string text_report(const Capture& capture, Terminal terminal,
                        const std::string& capture_path) {
  Page page = start_page(capture, terminal);
  add_table(page, process_table(capture, kRowsOnScreen + 1));
  add_sentence(page, describe_capacity(capture));
  const bool loses = loses_sharing(capture);
  const bool has_copies = capture.copied_bytes >= kNotableBytes;
  if (has_copies) {
    add_table(page, site_table(rows_by(capture, Metric::kCopied), Metric::kCopied,
                               loses ? kRowsOnScreen : kFewRows));
  }
  add_table(page, type_table(capture, kFewRows));
  if (loses) {
    add_causes(page, capture);
    add_table(page, site_table(rows_by(capture, Metric::kWritten), Metric::kWritten, kFewRows));
    add_advice(page, advise(capture, capture_path));
  } else {
    add_table(page, site_table(rows_by(capture, Metric::kPeak), Metric::kPeak, kRowsOnScreen));
    add_table(page, heap_table(capture, kFewRows));
    if (is_rough(capture))
      page.paragraph("Few blocks were sampled; `--sample all` counts them all.");
    if (!has_copies) add_table(page, size_table(capture, kRowsOnScreen));
  }
  return finish_page(page, capture);
}

std::string metric_report(const Capture& capture, Metric metric, size_t top, Terminal terminal) {
  Page page = start_page(capture, terminal);
  if (metric == Metric::kCopied || metric == Metric::kWritten) {
    add_table(page, process_table(capture, SIZE_MAX));
    add_causes(page, capture);
  } else {
    add_table(page, heap_table(capture, SIZE_MAX));
    add_table(page, size_table(capture, 64));
  }
  add_table(page, type_table(capture, top));

  const std::vector<Row> rows = rows_by(capture, metric);
  const uint64_t whole = total(rows, metric).value;
  page.gap();
  page.paragraph(fmt::format("{}: {}.", info(metric).meaning,
                             whole == 0 ? "none recorded" : format_figure(metric, whole)));
  page.table(site_table(rows, metric, top));
  for (size_t i = 0; i < std::min(top, rows.size()) && rows[i].figures[metric].value != 0; ++i) {
    if (rows[i].stack.size() > 1) add_stack(page, capture, rows[i], metric);
  }
  return finish_page(page, capture);
}

}  // namespace cowherd

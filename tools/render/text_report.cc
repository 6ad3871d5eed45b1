#include "tools/render/text_report.h"

#include <fmt/format.h>

#include "tools/support/text.h"

namespace cowherd {

std::string text_report(const Capture& capture, Terminal /*terminal*/) {
  return fmt::format("{} at the peak, {} copied\n", format_bytes(capture.peak_pss_bytes),
                     format_bytes(capture.copied_bytes));
}

}  // namespace cowherd

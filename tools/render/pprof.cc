// Encodes a Profile as github.com/google/pprof's profile.proto.

#define ZLIB_CONST
#include <zlib.h>

#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "tools/render/frames.h"
#include "tools/render/profile.h"
#include "tools/support/error.h"

namespace cowherd {
namespace {

using Message = protozero::pbf_writer;

// The field numbers of profile.proto.
enum ProfileField {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kDurationNanos = 10,
  kComment = 13,
  kDefaultSampleType = 14,
};
enum ValueTypeField { kType = 1, kUnit = 2 };
enum SampleField { kLocationIds = 1, kValues = 2, kLabel = 3 };
enum LabelField { kLabelKey = 1, kLabelText = 2 };
enum MappingField { kMappingId = 1, kMappingFile = 5, kHasFunctions = 7 };
enum LocationField { kLocationId = 1, kLocationMapping = 2, kLine = 4 };
enum LineField { kLineFunction = 1, kLineNumber = 2 };
enum FunctionField { kFunctionId = 1, kName = 2, kFileName = 4 };

/// One mapping that claims to be symbolized keeps pprof from looking for binaries.
constexpr uint64_t kOnlyMapping = 1;

class Encoder {
 public:
  Encoder() { text(""); }

  void add_header(const Capture& capture, Metric chosen) {
    for (const MetricInfo& metric : kMetrics) {
      Message type(profile_, kSampleType);
      type.add_int64(kType, text(metric.pprof_type));
      type.add_int64(kUnit, text(metric.metric == Metric::kAllocations ? "count" : "bytes"));
    }
    profile_.add_int64(kDefaultSampleType, text(info(chosen).pprof_type));
    profile_.add_uint64(kDurationNanos, capture.duration_ms * 1000000);
    profile_.add_int64(kComment, text(shell_line(capture.command)));
    Message mapping(profile_, kMapping);
    mapping.add_uint64(kMappingId, kOnlyMapping);
    mapping.add_int64(kMappingFile, text(capture.command.empty() ? "" : capture.command[0]));
    mapping.add_bool(kHasFunctions, true);
  }

  void add_frame(uint64_t id, const Frame& frame) {
    {
      Message function(profile_, kFunction);
      function.add_uint64(kFunctionId, id);
      function.add_int64(kName, text(function_name(frame)));
      function.add_int64(kFileName, text(frame.file));
    }
    Message location(profile_, kLocation);
    location.add_uint64(kLocationId, id);
    location.add_uint64(kLocationMapping, kOnlyMapping);
    Message line(location, kLine);
    line.add_uint64(kLineFunction, id);
    line.add_int64(kLineNumber, frame.line);
  }

  void add_sample(const Sample& sample) {
    Message message(profile_, kSample);
    {
      protozero::packed_field_uint64 locations(message, kLocationIds);
      for (const uint32_t frame : sample.stack) locations.add_element(frame + 1);
    }
    {
      protozero::packed_field_uint64 values(message, kValues);
      for (const MetricInfo& metric : kMetrics) {
        values.add_element(sample.figures[metric.metric].value);
      }
    }
    if (sample.pid == 0) return;
    Message label(message, kLabel);
    label.add_int64(kLabelKey, text("pid"));
    label.add_int64(kLabelText, text(std::to_string(sample.pid)));
  }

  /// Messages may be joined end to end, which lets the strings be gathered apart.
  [[nodiscard]] std::string finish() const { return profile_bytes_ + string_bytes_; }

 private:
  int64_t text(std::string_view given) {
    const auto [entry, is_new] = indexes_.try_emplace(printable(given), indexes_.size());
    if (is_new) strings_.add_string(kStringTable, entry->first);
    return entry->second;
  }

  std::string profile_bytes_;
  std::string string_bytes_;
  Message profile_{profile_bytes_};
  Message strings_{string_bytes_};
  std::unordered_map<std::string, int64_t> indexes_;
};

std::string gzip(std::string_view bytes) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw Error("cannot compress the profile: out of memory");
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);  // Cannot fall short, given deflateBound() bytes.
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

std::string pprof_profile(const Capture& capture, Metric metric) {
  const Profile profile = profile_of(capture);
  Encoder encoder;
  encoder.add_header(capture, metric);
  for (size_t i = 0; i < profile.frames.size(); ++i) encoder.add_frame(i + 1, profile.frames[i]);
  for (const Sample& sample : profile.samples) encoder.add_sample(sample);
  return gzip(encoder.finish());
}

}  // namespace cowherd

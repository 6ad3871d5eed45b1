#include "tools/capture/capture_file.h"
#include "tools/capture/schema.h"
#include "tools/support/file.h"
#include "tools/support/json_writer.h"

namespace cowherd {
namespace {

class FieldWriter {
 public:
  explicit FieldWriter(JsonWriter& json) : json_(json) {}

  void required(std::string_view key, const auto& value) { always(key, value); }
  void always(std::string_view key, const auto& value) {
    json_.key(key);
    write(value);
  }
  void field(std::string_view key, const auto& value) {
    if (!is_blank(value)) always(key, value);
  }
  void field(std::string_view key, const Estimate& estimate) {
    field(key, estimate.value);
    if (estimate.error != 0) always(std::string(key) + "_error", estimate.error);
  }
  template <class Type>
  void field(std::string_view key, const std::optional<Type>& value) {
    if (value) always(key, *value);
  }

 private:
  static bool is_blank(const Causes& causes) { return causes.bytes == Causes{}.bytes; }
  static bool is_blank(const PageMap& map) { return map.regions.empty(); }
  template <class Type>
  static bool is_blank(const Type& value) {
    if constexpr (std::is_scalar_v<Type>) {
      return value == Type{};
    } else {
      return value.empty();
    }
  }

  template <class Type>
  void write(const std::vector<Type>& values) {
    json_.array([&] {
      for (const Type& value : values) write(value);
    });
  }
  template <class Type>
  void write(const Type& value) {
    if constexpr (std::is_enum_v<Type>) {
      json_.value(name_of(value));
    } else if constexpr (std::is_arithmetic_v<Type> || std::is_same_v<Type, std::string>) {
      json_.value(value);
    } else {
      json_.object([&] { describe(*this, value); });
    }
  }

  JsonWriter& json_;
};

}  // namespace

std::string capture_to_json(const Capture& capture) {
  JsonWriter json;
  json.object([&] {
    json.field("format", kCaptureFormat);
    FieldWriter fields(json);
    describe(fields, capture);
  });
  return json.finish();
}

void write_capture(const Capture& capture, const std::string& path) {
  replace_file(path, capture_to_json(capture), Readers::kOwner);
}

}  // namespace cowherd

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "tools/capture/capture_file.h"
#include "tools/capture/schema.h"
#include "tools/support/error.h"
#include "tools/support/file.h"

namespace cowherd {
namespace {

using Json = nlohmann::json;

/// A value of the wrong kind. Its path is built as the stack unwinds, so good files never pay.
struct BadValue {
  std::string problem;
  std::string path{};
};

class FieldReader {
 public:
  explicit FieldReader(const Json& object) : object_(object) {}

  void required(std::string_view key, auto& value) {
    if (!find(key)) throw BadValue{"is missing", fmt::format(".{}", key)};
    field(key, value);
  }
  void always(std::string_view key, auto& value) { field(key, value); }
  void field(std::string_view key, auto& value) {
    try {
      if (const Json* json = find(key)) read(*json, value);
    } catch (BadValue& bad) {
      bad.path.insert(0, fmt::format(".{}", key));
      throw;
    }
  }
  void field(std::string_view key, Estimate& estimate) {
    field(key, estimate.value);
    if (estimate.value != 0) field(std::string(key) + "_error", estimate.error);
  }

 private:
  [[nodiscard]] const Json* find(std::string_view key) const {
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
  }

  static void read(const Json& json, bool& value) {
    if (!json.is_boolean()) throw BadValue{"is not true or false"};
    value = json.get<bool>();
  }
  static void read(const Json& json, std::string& value) {
    if (!json.is_string()) throw BadValue{"is not a string"};
    value = json.get_ref<const std::string&>();
  }
  template <class Type>
  static void read(const Json& json, std::optional<Type>& value) {
    read(json, value.emplace());
  }
  template <class Type>
  static void read(const Json& json, std::vector<Type>& values) {
    if (!json.is_array()) throw BadValue{"is not a list"};
    values.reserve(json.size());
    try {
      for (const Json& element : json) read(element, values.emplace_back());
    } catch (BadValue& bad) {
      bad.path.insert(0, fmt::format("[{}]", values.size() - 1));
      throw;
    }
  }
  template <class Type>
  static void read(const Json& json, Type& value) {
    if constexpr (std::is_enum_v<Type>) {
      value = static_cast<Type>(index_among(json, names_of(value)));
    } else if constexpr (std::is_integral_v<Type>) {
      value = static_cast<Type>(whole_number(json, std::numeric_limits<Type>::max()));
    } else {
      if (!json.is_object()) throw BadValue{"is not an object"};
      FieldReader fields(json);
      describe(fields, value);
    }
  }

  static size_t index_among(const Json& json, const auto& names) {
    std::string name;
    read(json, name);
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) throw BadValue{fmt::format("is none of {}", fmt::join(names, ", "))};
    return found - names.begin();
  }

  // Tools that hold numbers as doubles write 4096 back as 4096.0 or 4.096e3.
  static uint64_t whole_number(const Json& json, uint64_t largest) {
    if (json.is_number_unsigned() && json.get<uint64_t>() <= largest) return json.get<uint64_t>();
    if (json.is_number_float()) {
      const double real = json.get<double>();
      if (real >= 0 && real < static_cast<double>(largest) && real == std::floor(real)) {
        return static_cast<uint64_t>(real);
      }
    }
    throw BadValue{fmt::format("is not a whole number from 0 to {}", largest)};
  }

  const Json& object_;
};

/// Refuses what is plainly not a whole capture in one quick pass, before any tree is built.
void check_outline(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (start == std::string_view::npos) throw Error("it is empty");
  if (text.starts_with("\x1f\x8b"))
    throw Error("it is compressed; try zcat FILE | cowherd report -");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error("it is in UTF-16; save it as UTF-8");
  }
  if (text[start] != '{') throw Error("it is not a cowherd capture, which is a JSON object");
  int depth = 0;
  bool in_string = false;
  for (size_t at = start; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') {
      in_string = !in_string;
    } else if (in_string) {
      at += byte == '\\' ? 1 : 0;
    } else if (byte == '{' || byte == '[') {
      if (++depth > kDeepestCapture) {
        throw Error("it is nested more than {} levels deep, which no capture is", kDeepestCapture);
      }
    } else if ((byte == '}' || byte == ']') && --depth == 0) {
      return;
    }
  }
  throw Error("it is truncated: the JSON stops after {} bytes", text.size());
}

Json parse(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    throw Error("it is damaged: {}", message.substr(0, message.find("; last read")));
  }
}

void check_format(const Json& json) {
  const auto format = json.find("format");
  if (format == json.end() || !format->is_number() || *format < 1) {
    throw Error("it is JSON but not a cowherd capture: it has no \"format\" number");
  }
  if (*format > kCaptureFormat) {
    throw Error("it has format {} and this cowherd reads format {}; use a newer cowherd",
                format->get<double>(), kCaptureFormat);
  }
}

void check_references(const Capture& capture) {
  const auto check = [](bool holds, std::string_view list, size_t index, std::string_view fault) {
    if (!holds) throw Error("it is damaged: {}[{}] {}", list, index, fault);
  };
  const auto has_frames = [&](const Stack& stack) {
    return std::all_of(stack.begin(), stack.end(),
                       [&](uint32_t frame) { return frame < capture.frames.size(); });
  };
  for (size_t i = 0; i < capture.processes.size(); ++i) {
    const Process& process = capture.processes[i];
    check(!process.parent || *process.parent < i, "processes", i, "comes before its parent");
  }
  for (size_t i = 0; i < capture.sites.size(); ++i) {
    const Site& site = capture.sites[i];
    check(has_frames(site.stack), "sites", i, "names a frame that does not exist");
    check(!site.process || *site.process < capture.processes.size(), "sites", i,
          "names a process that does not exist");
  }
  for (size_t i = 0; i < capture.writers.size(); ++i) {
    check(has_frames(capture.writers[i].stack), "writers", i, "names a frame that does not exist");
  }
  for (size_t i = 0; i < capture.page_map.regions.size(); ++i) {
    const PageRegion& region = capture.page_map.regions[i];
    check(region.copies.size() == region.resident.size(), "page_map.regions", i,
          "has lists of different lengths");
  }
}

}  // namespace

Capture capture_from_json(std::string_view text) {
  check_outline(text);
  const Json json = parse(text);
  check_format(json);
  Capture capture;
  try {
    FieldReader fields(json);
    describe(fields, capture);
  } catch (const BadValue& bad) {
    throw Error("it is damaged: {} {}", bad.path.substr(1), bad.problem);
  }
  check_references(capture);
  return capture;
}

Capture read_capture(const std::string& path) {
  const std::string text = read_file(path == "-" ? "/dev/stdin" : path, kLargestCapture);
  try {
    return capture_from_json(text);
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", path, error.what());
  }
}

}  // namespace cowherd

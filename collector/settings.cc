#include "collector/settings.h"

#include <sched.h>
#include <strings.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "allocator/os/memory.h"
#include "allocator/os/size_text.h"
#include "allocator/size_class.h"
#include "collector/last_error.h"

namespace cowherd::gc {
namespace {

constexpr size_t kLargestSize = size_t{1} << 46;
constexpr size_t kMostMarkers = 64;
constexpr size_t kMostMarkersByDefault = 8;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  while (!text.empty() && std::isspace(static_cast<unsigned char>(text.back())))
    text.remove_suffix(1);
  while (!text.empty() && std::isspace(static_cast<unsigned char>(text[0]))) text.remove_prefix(1);
  return std::ranges::any_of(words, [&](std::string_view word) {
    return word.size() == text.size() && strncasecmp(word.data(), text.data(), text.size()) == 0;
  });
}

std::optional<cow_switch> parse_switch(std::string_view text) {
  if (is_one_of(text, {"1", "on", "true", "yes"})) return COW_ON;
  if (is_one_of(text, {"0", "off", "false", "no"})) return COW_OFF;
  return std::nullopt;
}

std::optional<cow_page_source> parse_source(std::string_view text) {
  if (is_one_of(text, {"mmap"})) return COW_SOURCE_MMAP;
  if (is_one_of(text, {"malloc"})) return COW_SOURCE_MALLOC;
  return std::nullopt;
}

size_t default_markers() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kMostMarkersByDefault;
  return std::min<size_t>(CPU_COUNT(&allowed), kMostMarkersByDefault);
}

/// The value of the variable that goes with a field, or null when it is unset or empty.
class Variable {
 public:
  explicit Variable(const char* field) {
    std::snprintf(name_, sizeof name_, "COWHERD_GC_%s", field);
    for (char& letter : name_)
      letter = letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
  }
  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] const char* value() const {
    const char* text = secure_getenv(name_);
    return text != nullptr && *text != '\0' ? text : nullptr;
  }

 private:
  char name_[48] = {};
};

template <typename T, typename Parse, typename Valid>
bool settle(const char* name, T& field, T fallback, Parse parse, Valid valid, const char* rule) {
  if (field != T{}) return valid(field) || fail("the option %s must be %s", name, rule);
  const Variable variable(name);
  const char* text = variable.value();
  const std::optional<T> value = text != nullptr ? parse(text) : fallback;
  if (value && valid(*value)) {
    field = *value;
    return true;
  }
  fail("%s must be %s, not '%.*s'", variable.name(), rule,
       static_cast<int>(std::ranges::find_if(text, text + strnlen(text, 40),
                                             [](unsigned char c) { return c < ' '; }) -
                        text),
       text);
  // Whoever set the variable is not the programmer, who may never show the last error.
  std::fprintf(stderr, "cowherd: %s\n", cow_last_error());
  return false;
}

template <typename T>
auto between(T least, T most) {
  return [=](T value) { return value >= least && value <= most; };
}

bool size(const char* name, size_t& field, size_t fallback) {
  return settle(name, field, fallback, parse_size,
                between<size_t>(fallback == 0 ? 0 : 1, kLargestSize),
                "a size such as 65536, 64k or 1.5G");
}

bool factor(const char* name, double& field, double fallback) {
  return settle(name, field, fallback, parse_number, between(1.0, 100.0),
                "a number from 1 to 100, such as 1.8");
}

bool toggle(const char* name, cow_switch& field, cow_switch fallback) {
  return settle(name, field, fallback, parse_switch, between(COW_ON, COW_OFF), "on or off");
}

bool is_page_size(size_t bytes) {
  return std::has_single_bit(bytes) && bytes >= kMinPageSize && bytes <= kMaxPageSize;
}

}  // namespace

std::optional<Settings> read_settings(const cow_heap_options* options) {
  Settings s = options != nullptr ? *options : Settings{};
  if (s.stats_file == nullptr) s.stats_file = Variable("stats_file").value();
  const bool good =
      settle("page_size", s.page_size, 32 * kKiB, parse_size, is_page_size,
             "a power of two from 4k to 1M") &&
      settle("page_source", s.page_source, COW_SOURCE_MMAP, parse_source,
             between(COW_SOURCE_MMAP, COW_SOURCE_MALLOC), "mmap or malloc") &&
      size("initial_size", s.initial_size, 4 * kMiB) &&
      factor("growth_factor", s.growth_factor, 1.4) &&
      size("growth_step", s.growth_step, 4 * kMiB) &&
      size("nursery_size", s.nursery_size, 4 * kMiB) &&
      factor("old_limit_factor", s.old_limit_factor, 2.0) &&
      size("malloc_limit", s.malloc_limit, 16 * kMiB) && size("heap_limit", s.heap_limit, 0) &&
      settle("compact_threshold", s.compact_threshold, 0.0, parse_number, between(0.0, 1.0),
             "a share from 0 to 1, such as 0.3") &&
      settle("markers", s.markers, default_markers(), parse_size, between<size_t>(1, kMostMarkers),
             "a number from 1 to 64") &&
      toggle("generational", s.generational, COW_ON) &&
      toggle("incremental", s.incremental, COW_ON) && toggle("lazy_sweep", s.lazy_sweep, COW_ON) &&
      toggle("fullest_first", s.fullest_first, COW_ON) &&
      toggle("return_pages", s.return_pages, COW_ON) &&
      toggle("scan_stacks", s.scan_stacks, COW_ON) && toggle("profile", s.profile, COW_OFF) &&
      settle("stress", s.stress, size_t{0}, parse_size, between<size_t>(0, kLargestSize),
             "a number of allocations") &&
      toggle("verify", s.verify, COW_OFF) && toggle("move_all", s.move_all, COW_OFF);
  if (!good) return std::nullopt;
  if (s.generational == COW_OFF) s.incremental = COW_OFF;  // Its barrier is the generations'.
  return s;
}

}  // namespace cowherd::gc

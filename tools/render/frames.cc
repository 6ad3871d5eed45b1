#include "tools/render/frames.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "tools/support/installed.h"
#include "tools/support/text.h"

namespace cowherd {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words words) {
  return std::any_of(words.begin(), words.end(), [&](auto word) { return text.starts_with(word); });
}
bool ends_with_any(std::string_view text, Words words) {
  return std::any_of(words.begin(), words.end(), [&](auto word) { return text.ends_with(word); });
}
bool contains_any(std::string_view text, Words words) {
  return std::any_of(words.begin(), words.end(),
                     [&](auto word) { return text.find(word) != std::string_view::npos; });
}

/// Drops the return type, template arguments and parameters from a demangled name.
std::string brief_name(std::string_view name) {
  std::string brief;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    if (depth == 0 && brief.ends_with("operator") && std::isalnum(letter) == 0 && letter != '_') {
      const size_t end = std::min(name.find('(', at + 1), name.size());
      brief += name.substr(at, end - at);
      at = end - 1;
    } else if (letter == '<' || letter == '(') {
      ++depth;
    } else if (letter == '>' || letter == ')') {
      --depth;
    } else if (depth == 0) {
      brief += letter;
    }
  }
  if (depth != 0 || brief.empty()) return std::string(name);
  brief.erase(std::min(brief.find(" [clone"), brief.size()));
  if (brief.ends_with(" const")) brief.erase(brief.rfind(' '));
  const size_t space = brief.rfind(' ', std::min(brief.find("operator"), brief.find("::")));
  if (name.find(">(") != std::string_view::npos) brief.erase(0, space + 1);
  // Each anonymous namespace has left its `::` behind.
  for (size_t at = 0; (at = brief.find("::::")) != std::string::npos;) brief.erase(at, 2);
  return brief.starts_with("::") ? brief.substr(2) : brief;
}

/// Python calls a nested function `outer.<locals>.inner`.
std::string without_locals(std::string name) {
  constexpr std::string_view kLocals = ".<locals>";
  for (size_t at = 0; (at = name.find(kLocals, at)) != std::string::npos;) {
    name.erase(at, kLocals.size());
  }
  return name;
}

/// Programs name their wrappers after what they wrap: ruby_xmalloc2, zrealloc_usable, g_strdup.
bool is_allocator_name(std::string name) {
  if (starts_with_any(name,
                      {"operator new", "cow_alloc", "cowherd::gc::", "__rust_alloc", "alloc::"}))
    return true;
  // The way from a new Ruby object to its adapter.
  if (contains_any(name, {"newobj_", "exec_hooks_", "gc_event_hook", "rb_exec_event_hooks"})) {
    return true;
  }
  name.erase(std::min(name.find_first_of(".@"), name.size()));
  std::transform(name.begin(), name.end(), name.begin(), [](char c) { return std::tolower(c); });
  while (ends_with_any(name, {"_usable", "_internal", "_body", "_impl", "_n", "_atomic"})) {
    name.erase(name.rfind('_'));
  }
  name.erase(name.find_last_not_of("0123456789") + 1);
  return !name.ends_with("prealloc") &&
         (ends_with_any(
              name, {"malloc", "calloc", "realloc", "reallocarray", "palloc", "valloc", "memalign",
                     "aligned_alloc", "strdup", "strndup", "_mmap", "sbrk"}) ||
          name == "mmap" || name == "mremap" || name == "brk");
}

}  // namespace

std::string function_name(const Frame& frame) {
  if (!frame.function.empty()) {
    return frame.language == Language::kNative ? brief_name(frame.function)
                                               : without_locals(frame.function);
  }
  if (frame.language != Language::kNative) return "(unnamed)";
  return fmt::format("{}{}{:#x}", base_name(frame.module), frame.module.empty() ? "" : "+",
                     frame.offset);
}

std::string frame_title(const Frame& frame) {
  std::string name = function_name(frame);
  if (frame.file.empty()) {
    if (frame.function.empty() || frame.module.empty()) return name;
    const std::string_view module = base_name(frame.module);
    return fmt::format("{} ({})", name, module.substr(0, module.find(".so")));
  }
  if (frame.line == 0) return fmt::format("{} {}", base_name(frame.file), name);
  return fmt::format("{}:{} {}", base_name(frame.file), frame.line, name);
}

FrameRoles::FrameRoles(const std::vector<Frame>& frames) : frames_(frames) {
  roles_.reserve(frames.size());
  for (const Frame& frame : frames) roles_.push_back(role_of(frame));
}

FrameRoles::Role FrameRoles::role_of(const Frame& frame) {
  if (frame.language != Language::kNative) {
    if (frame.file.empty()) return Role::kBuiltInMethod;
    return is_own_script(frame.file) ? Role::kOwnScript : Role::kLibraryScript;
  }
  const bool installed = frame.module.empty() || is_installed(frame.module);
  if (frame.function.empty()) return installed ? Role::kStripped : Role::kOwnStripped;
  const std::string name = brief_name(frame.function);
  if (is_allocator_name(name)) return Role::kAllocator;
  if (starts_with_any(name, {"std::", "__gnu_cxx::"}) ||
      contains_any(frame.file, {"/include/c++/"})) {
    return Role::kStandardTemplate;
  }
  return is_installed(frame.module) || name == "_start" ? Role::kLibrary : Role::kOwn;
}

StackView FrameRoles::without_wrappers(StackView stack) const {
  size_t first = 0;
  for (size_t at = 0; at + 1 < stack.size(); ++at) {
    const Role role = roles_[stack[at]];
    // A nameless frame that an allocator called is a part of that allocator.
    if (role == Role::kAllocator || (role == Role::kStandardTemplate && at == first)) {
      first = at + 1;
    } else if (role != Role::kStripped && role != Role::kOwnStripped) {
      break;
    }
  }
  return stack.subspan(first);
}

size_t FrameRoles::lead(StackView stack) const {
  // The user's stripped code still comes before `main`, and a library's before libc's start-up.
  const auto rank = [&](uint32_t frame) {
    const Role role = roles_[frame];
    return role == Role::kOwnStripped ? Role::kOwn : std::max(role, Role::kLibrary);
  };
  const size_t best = std::max_element(stack.begin(), stack.end(),
                                       [&](uint32_t a, uint32_t b) { return rank(a) < rank(b); }) -
                      stack.begin();
  // A stripped library's nearest exported caller says more than an offset; a far one does not.
  constexpr size_t kNearby = 4;
  for (size_t at = best; at < std::min(stack.size(), kNearby); ++at) {
    if (frames_[stack[at]].module != frames_[stack[best]].module) break;
    if (roles_[stack[at]] != Role::kStripped) return at;
  }
  return best;
}

}  // namespace cowherd

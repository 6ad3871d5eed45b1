// Reads an XML property list as a scripting language's library does: Expat's events become a tree
// of nodes, the tree becomes dictionaries, arrays, strings and numbers, and only those are kept.
//
//   property_list Library.xml
//   property_list --generate 30000 | property_list -
#include <expat.h>

#include <charconv>
#include <cmath>
#include <unordered_map>

#include "examples/heap_growth/music_library.h"
#include "examples/heap_growth/study.h"

namespace {

/// An element, or the text between two tags.
struct Node {
  cow::Field<Node> parent;
  cow::Field<String> text;  ///< For an element, its name.
  uint32_t line;
  bool is_element;
  cow::Vector<Node> children{};
  using References = cow::References<&Node::parent, &Node::text, &Node::children>;
};

/// It lives on the stack, where a plain pointer keeps the tree alive.
class TreeBuilder {
 public:
  explicit TreeBuilder(cow::Thread& thread) : thread_(thread) {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char** /*attributes*/) { of(self).open(name); },
        [](void* self, const char* /*name*/) { of(self).close(); });
    XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* text, int size) {
      of(self).text_.append(text, size);
    });
  }

  /// Returns the outermost element.
  Node* read(std::FILE* file) {
    char buffer[1 << 14];
    for (bool first = true, last = false; !last; first = false) {
      const size_t size = std::fread(buffer, 1, sizeof buffer, file);
      if (std::ferror(file) != 0) throw std::runtime_error(std::strerror(errno));
      if (first && std::string_view(buffer, size).starts_with("bplist")) {
        throw std::runtime_error("it is binary; convert it to XML with plutil or plistutil");
      }
      last = size < sizeof buffer;
      if (XML_Parse(parser_.get(), buffer, static_cast<int>(size), last) != XML_STATUS_OK) {
        throw std::runtime_error("line " + std::to_string(line()) + ": " +
                                 XML_ErrorString(XML_GetErrorCode(parser_.get())));
      }
    }
    return current_->children[0];
  }

 private:
  static TreeBuilder& of(void* self) { return *static_cast<TreeBuilder*>(self); }
  [[nodiscard]] uint32_t line() const { return XML_GetCurrentLineNumber(parser_.get()); }

  Node* add(std::string_view text, bool is_element) {
    auto* node =
        cow::make<Node>(thread_, current_, String::make(thread_, text), line(), is_element);
    current_->children.push_back(thread_, node);
    return node;
  }
  void end_text() {
    if (!text_.empty()) add(text_, false);
    text_.clear();
  }
  void open(const char* name) {
    end_text();
    current_ = add(name, true);
  }
  void close() {
    end_text();
    current_ = current_->parent;
  }

  cow::Thread& thread_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate(nullptr),
                                                                  XML_ParserFree};
  Node* current_ = cow::make<Node>(thread_, nullptr, nullptr, 0U, true);
  std::string text_;
};

template <typename T>
struct Scalar : Value {
  T value;
};

/// In a dictionary, keys and values alternate.
struct Collection : Value {
  cow::Vector<Value> items{};
  using References = cow::References<&Collection::items>;
};

class Converter {
 public:
  Converter(cow_heap* heap, cow::Thread& thread) : heap_(heap), thread_(thread) {}

  Value* convert(const Node& element, int depth = 0) {
    if (depth > kDeepest) fail(element, "is nested more than 1000 deep");
    ++values_;
    const std::string_view name = element.text->view();
    if (name == "plist" || name == "array") return collection(Kind::kArray, element, depth);
    if (name == "dict") return collection(Kind::kDictionary, element, depth);
    if (name == "string" || name == "date" || name == "data") {
      return String::make(thread_, text_of(element));
    }
    if (name == "integer") return number<int64_t>(Kind::kInteger, element);
    if (name == "real") return number<double>(Kind::kReal, element);
    if (name != "true" && name != "false") fail(element, "is not a value of a property list");
    return cow::make<Scalar<bool>>(thread_, Value{Kind::kBoolean}, name == "true");
  }

  [[nodiscard]] size_t values() const { return values_; }

 private:
  static constexpr int kDeepest = 1000;

  [[noreturn]] static void fail(const Node& element, const char* why) {
    throw std::runtime_error("line " + std::to_string(element.line) + ": <" +
                             std::string(element.text->view()) + "> " + why);
  }

  static std::string_view text_of(const Node& element) {
    if (element.children.empty()) return "";
    if (element.children.size() > 1 || element.children[0]->is_element) {
      fail(element, "may hold only text");
    }
    return element.children[0]->text->view();
  }

  Value* collection(Kind kind, const Node& element, int depth) {
    auto* result = cow::make<Collection>(thread_, Value{kind});
    const bool keyed = kind == Kind::kDictionary;
    for (const Node* child : element.children) {
      if (!child->is_element) continue;
      const bool is_key = keyed && result->items.size() % 2 == 0;
      result->items.push_back(thread_, is_key ? key(*child) : convert(*child, depth + 1));
    }
    if (keyed && result->items.size() % 2 != 0) fail(element, "ends with a key that has no value");
    return result;
  }

  /// Equal keys are one string, as in Ruby.
  Value* key(const Node& element) {
    if (element.text->view() != "key") fail(element, "stands where a <key> should");
    cow::Root<String>& known =
        keys_.try_emplace(std::string(text_of(element)), heap_).first->second;
    if (known == nullptr) known = String::make(thread_, text_of(element));
    return known;
  }

  template <typename T>
  Value* number(Kind kind, const Node& element) {
    const std::string text(text_of(element));
    char* end = nullptr;
    errno = 0;
    T value{};
    if constexpr (std::is_floating_point_v<T>) {
      value = std::strtod(text.c_str(), &end);
      if (std::isfinite(value)) errno = 0;  // A subnormal number sets it too.
    } else {                                // It may be signed, unsigned or hexadecimal.
      const int base = text.find_first_of("xX") == std::string::npos ? 10 : 16;
      value = static_cast<T>(std::strtoull(text.c_str(), &end, base));
    }
    if (end == text.c_str() || end[std::strspn(end, " \t\n")] != '\0' || errno != 0) {
      fail(element, "does not hold a number of 64 bits");
    }
    return cow::make<Scalar<T>>(thread_, Value{kind}, value);
  }

  cow_heap* heap_;
  cow::Thread& thread_;
  std::unordered_map<std::string, cow::Root<String>> keys_;
  size_t values_ = 0;
};

[[gnu::noinline]] Value* load(cow_heap* heap, cow::Thread& thread, const std::string& path) try {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw std::runtime_error(std::strerror(errno));
  Converter converter(heap, thread);
  Value* list = converter.convert(*TreeBuilder(thread).read(file.get()));
  std::printf("%zu values\n", converter.values());
  return list;
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot read " + path + ": " + error.what());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && !std::string_view(argv[1]).starts_with("--")) {
    return study([&](cow_heap* heap, cow::Thread& thread) { return load(heap, thread, argv[1]); });
  }
  size_t tracks = 0;
  const std::string_view count = argc == 3 ? argv[2] : "";
  const auto [end, error] = std::from_chars(count.begin(), count.end(), tracks);
  if (error != std::errc() || end != count.end() || argv[1] != std::string_view("--generate")) {
    std::fputs("usage: property_list FILE | - | --generate TRACKS\n", stderr);
    return 2;
  }
  print_music_library(tracks);
}

// A heap dump in the form of Ruby's ObjectSpace.dump_all: one JSON object a line.
#include <cinttypes>
#include <cstdio>

#include "collector/heap.h"

namespace cowherd::gc {
namespace {

/// The length of the UTF-8 character that `text` starts with, or 0 if it is not one.
size_t character_length(const unsigned char* text) {
  const size_t length = std::countl_one(text[0]);
  if (length < 2 || length > 4) return length == 0 ? 1 : 0;
  uint32_t code = text[0] & (0x7f >> length);
  for (size_t index = 1; index < length; ++index) {
    if ((text[index] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[index] & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeast[length] && code <= 0x10ffff && code >> 11 != 0x1b ? length : 0;
}

void write_json_text(FILE* out, const char* name) {
  for (const auto* at = reinterpret_cast<const unsigned char*>(name); *at != 0;) {
    const size_t length = character_length(at);
    if (length == 0 || *at < ' ' || *at == '"' || *at == '\\') {
      std::fprintf(out, "\\u%04x", *at++);
    } else {
      std::fwrite(std::exchange(at, at + length), 1, length, out);
    }
  }
}

class Dump {
 public:
  Dump(Heap& heap, FILE* out) : heap_(heap), space_(heap.space()), out_(out) {}

  void write() {
    std::fputs(R"({"type":"ROOT","root":"all")", out_);
    write_references([&](Visitor& visitor) { heap_.visit_roots(visitor); });
    std::fputs("}\n", out_);
    for (cow_type type = 1; type < space_.types().limit(); ++type) {
      std::fprintf(out_, R"({"address":"0x%)" PRIxPTR R"(","type":"CLASS","name":")",
                   address_of(&space_.types()[type]));
      write_json_text(out_, space_.types()[type].name);
      std::fputs("\",\"memsize\":0}\n", out_);
    }
    space_.for_each_object([&](Slot object) { write_object(object); });
  }

 private:
  template <typename Walk>
  void write_references(Walk walk) {
    const char* separator = "";
    FieldVisitor visitor([&](void** field, bool) {
      const Slot target = space_.slot_at(load(field));
      if (!target.allocated()) return;
      std::fprintf(out_, "%s\"0x%" PRIxPTR "\"", std::exchange(separator, ","), target.address());
    });
    std::fputs(R"(,"references":[)", out_);
    walk(visitor);
    std::fputc(']', out_);
  }

  /// Objects carry no date of birth. An old one's generation is the latest that it can be of.
  void write_object(Slot object) {
    const Block& block = *object.block;
    const Type& type = space_.type_of(block);
    const Journal::Totals& totals = heap_.collector().journal().totals();
    const uint64_t now = totals.minor_count + totals.major_count;
    std::fprintf(out_,
                 R"({"address":"0x%)" PRIxPTR R"(","type":"OBJECT","class":"0x%)" PRIxPTR
                 R"(","slot_size":%zu)",
                 object.address(), address_of(&type), block.slot_size);
    write_references([&](Visitor& visitor) { visit_references(type, object, visitor); });
    const auto truth = [](bool value) { return value ? "true" : "false"; };
    std::fprintf(out_,
                 R"(,"generation":%)" PRIu64
                 R"(,"memsize":%zu,"flags":{"wb_protected":%s,"old":%s,"pinned":%s}})"
                 "\n",
                 now - std::min<uint64_t>(now, block.age(object.index)), block.slot_size,
                 truth(!type.no_barriers), truth(!object.young()),
                 truth(heap_.roots().is_pinned(object.address())));
  }

  Heap& heap_;
  Space& space_;
  FILE* out_;
};

}  // namespace
}  // namespace cowherd::gc

bool cow_heap_dump(cow_thread* thread, FILE* out) {
  cowherd::gc::Mutator& self = cowherd::gc::mutator_of(thread);
  self.heap.inspect(self, [&] {
    self.heap.collector().sweep_some(SIZE_MAX);
    cowherd::gc::Dump(self.heap, out).write();
  });
  return std::fflush(out) == 0 && std::ferror(out) == 0;
}

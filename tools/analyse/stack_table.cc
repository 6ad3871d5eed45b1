#include "tools/analyse/stack_table.h"

#include <bit>
#include <utility>

#include "tools/support/installed.h"

namespace cowherd::analyse {

using preload::SourceLanguage;

StackTable::StackTable() {
  stacks_.push_back(&stack_ids_.try_emplace({}, kEmptyStack).first->first);
}

CallId StackTable::intern(symbols::CodeAddress address) {
  const auto [entry, is_new] = native_ids_.try_emplace(address, calls_.size());
  if (is_new) calls_.push_back({.address = address});
  return entry->second;
}

void StackTable::define_name(uint64_t name, SourceLanguage language, std::string_view function,
                             std::string_view file) {
  if (names_.size() >= kMostNames) return;
  names_.try_emplace(name, Name{language, std::string(function), std::string(file)});
}

CallId StackTable::intern(preload::SourceFrame frame) {
  const auto key = std::bit_cast<uint64_t>(frame);
  if (const auto known = source_ids_.find(key); known != source_ids_.end()) return known->second;
  const auto name = names_.find(frame.name);
  if (name == names_.end()) return intern(symbols::CodeAddress{});
  calls_.push_back({.source = &name->second, .line = static_cast<uint32_t>(frame.line)});
  return source_ids_[key] = calls_.size() - 1;
}

StackTable::Calls StackTable::cut(std::span<const CallId> calls) const {
  constexpr size_t kNativeDepth = 4;
  Calls kept;
  bool has_script = false;
  for (size_t depth = 0; depth < calls.size(); ++depth) {
    const Name* source = calls_[calls[depth]].source;
    if (source == nullptr ? depth < kNativeDepth : source->language == SourceLanguage::kType) {
      kept.push_back(calls[depth]);
    } else if (source != nullptr && !source->file.empty()) {
      const bool is_own = is_own_script(source->file);
      if (!std::exchange(has_script, true) || is_own) kept.push_back(calls[depth]);
      if (is_own) break;
    }
  }
  return kept;
}

StackId StackTable::intern(std::span<const CallId> calls) {
  Calls key(calls.begin(), calls.end());
  if (has_cut_stacks() && !stack_ids_.contains(key)) key = cut(calls);
  if (const auto known = stack_ids_.find(key); known != stack_ids_.end()) return known->second;
  if (stacks_.size() >= 2 * kMostWholeStacks) return kEmptyStack;
  stacks_.push_back(&stack_ids_.try_emplace(std::move(key), stacks_.size()).first->first);
  return stacks_.size() - 1;
}

Stack StackTable::Exporter::stack(StackId id) {
  Stack stack;
  for (const CallId call_id : *table_.stacks_[id]) {
    const Call& call = table_.calls_[call_id];
    if (call.source != nullptr && call.source->language == SourceLanguage::kType) continue;
    const auto [entry, is_new] = frames_.try_emplace(call_id, draft_.capture.frames.size());
    stack.push_back(entry->second);
    if (!is_new) continue;
    draft_.addresses.push_back(call.address);
    Frame& frame = draft_.capture.frames.emplace_back();
    if (call.source != nullptr) {
      frame.function = call.source->function;
      frame.file = call.source->file;
      frame.line = call.line;
      frame.language =
          call.source->language == SourceLanguage::kRuby ? Language::kRuby : Language::kPython;
    } else if (call.address.module == nullptr) {
      frame.module = "[generated code]";
    }
  }
  return stack;
}

std::string StackTable::Exporter::type(StackId id) const {
  for (const CallId call_id : *table_.stacks_[id]) {
    const Name* source = table_.calls_[call_id].source;
    if (source != nullptr && source->language == SourceLanguage::kType) return source->function;
  }
  return {};
}

}  // namespace cowherd::analyse

#include "tools/analyse/stack_table.h"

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

CallId StackTable::intern(SourceLanguage language, std::string_view function, std::string_view file,
                          uint32_t line) {
  SourceCall call(language, function, file, line);
  // Code that is generated at run time brings new names for ever.
  if (has_cut_stacks() && !source_ids_.contains(call)) call = {language, "", "", 0};
  const auto [entry, is_new] = source_ids_.try_emplace(std::move(call), calls_.size());
  if (is_new) calls_.push_back({.source = &entry->first});
  return entry->second;
}

StackId StackTable::intern(std::span<const CallId> calls) {
  constexpr size_t kCutDepth = 4;
  Calls key(calls.begin(), calls.end());
  if (const auto known = stack_ids_.find(key); known != stack_ids_.end()) return known->second;
  if (has_cut_stacks() && calls.size() > kCutDepth) return intern(calls.first(kCutDepth));
  if (stacks_.size() >= 2 * kMostWholeStacks) return kEmptyStack;
  stacks_.push_back(&stack_ids_.try_emplace(std::move(key), stacks_.size()).first->first);
  return stacks_.size() - 1;
}

Stack StackTable::Exporter::stack(StackId id) {
  Stack stack;
  for (const CallId call_id : *table_.stacks_[id]) {
    const Call& call = table_.calls_[call_id];
    if (call.source != nullptr && std::get<0>(*call.source) == SourceLanguage::kType) continue;
    const auto [entry, is_new] = frames_.try_emplace(call_id, draft_.capture.frames.size());
    stack.push_back(entry->second);
    if (!is_new) continue;
    draft_.addresses.push_back(call.address);
    Frame& frame = draft_.capture.frames.emplace_back();
    if (call.source != nullptr) {
      SourceLanguage language{};
      std::tie(language, frame.function, frame.file, frame.line) = *call.source;
      frame.language = language == SourceLanguage::kRuby ? Language::kRuby : Language::kPython;
    } else if (call.address.module == nullptr) {
      frame.module = "[generated code]";
    }
  }
  return stack;
}

std::string StackTable::Exporter::type(StackId id) const {
  for (const CallId call_id : *table_.stacks_[id]) {
    const SourceCall* source = table_.calls_[call_id].source;
    if (source != nullptr && std::get<0>(*source) == SourceLanguage::kType) {
      return std::get<1>(*source);
    }
  }
  return {};
}

}  // namespace cowherd::analyse

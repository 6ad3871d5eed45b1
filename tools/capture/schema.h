// The JSON name of every part of a capture, stated once for the reader and the writer.
//
// A `field` is left out of the file when it is zero or empty; an `always` is not, and a file
// without a `required` is refused. An Estimate is two keys, NAME and NAME_error. Readers ignore
// unknown keys, so adding one needs no new format.
#pragma once

#include <array>
#include <concepts>
#include <string_view>
#include <type_traits>

#include "tools/capture/capture.h"

namespace cowherd {

template <size_t N>
using Names = std::array<std::string_view, N>;

constexpr Names<5> names_of(Cause /*unused*/) {
  return {"written", "hole_reuse", "allocator", "touched", "unknown"};
}
constexpr Names<3> names_of(Language /*unused*/) { return {"native", "ruby", "python"}; }
constexpr Names<6> names_of(SiteKind /*unused*/) {
  return {"malloc", "object", "mapping", "data", "holes", "unattributed"};
}
constexpr Names<5> names_of(EventKind /*unused*/) {
  return {"fork", "exec", "minor_collection", "major_collection", "compaction"};
}
constexpr Names<3> names_of(Role /*unused*/) { return {"root", "worker", "helper"}; }

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value)[static_cast<size_t>(value)];
}

/// `Type`, const for the writer and mutable for the reader.
template <class Given, class Type>
concept Is = std::same_as<std::remove_const_t<Given>, Type>;

void describe(auto& json, Is<Causes> auto& causes) {
  for (const Cause cause : kCauses) json.always(name_of(cause), causes[cause]);
}

void describe(auto& json, Is<Frame> auto& frame) {
  json.field("function", frame.function);
  json.field("file", frame.file);
  json.field("line", frame.line);
  json.field("module", frame.module);
  json.field("offset", frame.offset);
  json.field("language", frame.language);
}

void describe(auto& json, Is<HeapUse> auto& heap) {
  json.field("allocations", heap.allocations);
  json.field("allocated_bytes", heap.allocated_bytes);
  json.field("peak_bytes", heap.peak_bytes);
  json.field("leaked_bytes", heap.leaked_bytes);
}

void describe(auto& json, Is<Site> auto& site) {
  json.always("kind", site.kind);
  json.field("stack", site.stack);
  json.field("name", site.name);
  json.field("type", site.type);
  json.field("process", site.process);
  json.field("copied_bytes", site.copied_bytes);
  json.field("written_bytes", site.written_bytes);
  json.field("changed_bytes", site.changed_bytes);
  json.field("causes", site.causes);
  describe(json, site.heap);
}

void describe(auto& json, Is<Writer> auto& writer) {
  json.field("stack", writer.stack);
  json.field("copied_bytes", writer.copied_bytes);
}

void describe(auto& json, Is<Moment> auto& moment) {
  json.always("time_ms", moment.time_ms);
  json.always("shared_bytes", moment.shared_bytes);
  json.always("copied_bytes", moment.copied_bytes);
  json.always("fresh_bytes", moment.fresh_bytes);
}

void describe(auto& json, Is<Event> auto& event) {
  json.always("time_ms", event.time_ms);
  json.required("kind", event.kind);
}

void describe(auto& json, Is<Process> auto& process) {
  json.required("pid", process.pid);
  json.always("parent_pid", process.parent_pid);
  json.field("parent", process.parent);
  json.always("role", process.role);
  json.always("count", process.count);
  json.always("command", process.command);
  json.always("ended", process.ended);
  json.always("start_ms", process.start_ms);
  json.always("end_ms", process.end_ms);
  json.field("age_ms", process.age_ms);
  json.required("shared_bytes", process.shared_bytes);
  json.required("copied_bytes", process.copied_bytes);
  json.required("fresh_bytes", process.fresh_bytes);
  json.field("peak_resident_bytes", process.peak_resident_bytes);
  describe(json, process.heap);
  json.field("inherited_bytes", process.inherited_bytes);
  json.field("timeline", process.timeline);
  json.field("events", process.events);
}

void describe(auto& json, Is<SizeBucket> auto& bucket) {
  json.required("up_to_bytes", bucket.up_to_bytes);
  json.field("allocations", bucket.allocations);
  json.field("allocated_bytes", bucket.allocated_bytes);
}

void describe(auto& json, Is<PageRegion> auto& region) {
  json.field("name", region.name);
  json.always("address", region.address);
  json.field("resident", region.resident);
  json.field("copies", region.copies);
}

void describe(auto& json, Is<PageMap> auto& map) {
  json.always("pages_per_cell", map.pages_per_cell);
  json.field("regions", map.regions);
}

void describe(auto& json, Is<Capture> auto& capture) {
  json.field("version", capture.version);
  json.always("command", capture.command);
  json.field("options", capture.options);
  json.always("running", capture.running);
  json.always("duration_ms", capture.duration_ms);
  json.always("sample_bytes", capture.sample_bytes);
  json.always("page_bytes", capture.page_bytes);
  json.field("memory_limit_bytes", capture.memory_limit_bytes);
  json.field("malloc", capture.malloc);
  json.field("runtime", capture.runtime);
  json.required("peak_pss_bytes", capture.peak_pss_bytes);
  json.always("final_pss_bytes", capture.final_pss_bytes);
  json.required("copied_bytes", capture.copied_bytes);
  json.always("causes", capture.causes);
  json.field("parent_wrote_bytes", capture.parent_wrote_bytes);
  json.field("children_wrote_bytes", capture.children_wrote_bytes);
  json.always("notes", capture.notes);
  json.required("processes", capture.processes);
  json.always("frames", capture.frames);
  json.always("sites", capture.sites);
  json.always("writers", capture.writers);
  json.always("sizes", capture.sizes);
  json.field("page_map", capture.page_map);
}

}  // namespace cowherd

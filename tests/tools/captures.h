// Captures with planted answers.
#pragma once

#include "tools/capture/capture.h"

namespace cowherd::testing {

inline constexpr uint64_t kMiB = 1 << 20;

inline uint32_t add_frame(Capture& capture, Frame frame) {
  capture.frames.push_back(std::move(frame));
  return capture.frames.size() - 1;
}

inline void add_workers(Capture& capture, int count) {
  for (int i = 0; i < count; ++i) {
    capture.processes.push_back({.pid = static_cast<pid_t>(100 + capture.processes.size()),
                                 .parent_pid = 100,
                                 .parent = 0,
                                 .role = Role::kWorker,
                                 .command = "ruby app.rb",
                                 .ended = "exit 0",
                                 .start_ms = 1000,
                                 .end_ms = 4000,
                                 .shared_bytes = 100 * kMiB,
                                 .copied_bytes = 100 * kMiB,
                                 .fresh_bytes = 20 * kMiB,
                                 .timeline = {{1000, 200 * kMiB, 0, 0},
                                              {2000, 100 * kMiB, 100 * kMiB, 20 * kMiB},
                                              {4000, 100 * kMiB, 100 * kMiB, 20 * kMiB}},
                                 .events = {{2000, EventKind::kMajorCollection}}});
  }
}

/// A parent of 200 MiB whose four workers each copy half of it.
inline Capture ruby_server() {
  Capture capture{.command = {"ruby", "app.rb"},
                  .duration_ms = 4000,
                  .sample_bytes = 16384,
                  .memory_limit_bytes = 2048 * kMiB,
                  .malloc = "glibc",
                  .runtime = "ruby 3.1.2",
                  .peak_pss_bytes = 680 * kMiB,
                  .copied_bytes = 400 * kMiB,
                  .causes = {{100 * kMiB, 240 * kMiB, 40 * kMiB, 20 * kMiB}},
                  .children_wrote_bytes = 400 * kMiB};
  capture.processes.push_back({.pid = 100,
                               .command = "ruby app.rb",
                               .ended = "SIGTERM",
                               .end_ms = 4000,
                               .fresh_bytes = 200 * kMiB,
                               .peak_resident_bytes = 210 * kMiB,
                               .heap = {{5000}, {900 * kMiB, 9 * kMiB}, {190 * kMiB}, {kMiB}},
                               .timeline = {{0, 0, 0, kMiB}, {1000, 0, 0, 200 * kMiB}},
                               .events = {{1000, EventKind::kFork}}});
  add_workers(capture, 4);

  const auto native = [&](const char* function) {
    return add_frame(capture, {function, "", 0, "/usr/lib/libruby.so.3.1", 0x1234});
  };
  const auto ruby = [&](const char* function, const char* file, uint32_t line) {
    return add_frame(capture, {function, file, line, "", 0, Language::kRuby});
  };
  const uint32_t stripped = native("");
  const uint32_t wrapper = native("ruby_xmalloc2");
  const uint32_t string = native("rb_str_new");
  const uint32_t parse = ruby("parse", "/var/lib/gems/3.1.0/gems/json/common.rb", 216);
  const uint32_t catalog = ruby("load_catalog", "/srv/app.rb", 18);
  const uint32_t counters = ruby("load_counters", "/srv/app.rb", 30);
  const uint32_t top = ruby("<main>", "/srv/app.rb", 50);
  capture.sites = {
      {.stack = {stripped, wrapper, string, parse, catalog, top},
       .process = 0,
       .copied_bytes = {160 * kMiB, 3 * kMiB},
       .heap = {{3000}, {600 * kMiB}, {100 * kMiB}, {kMiB}}},
      {.kind = SiteKind::kObject, .stack = {catalog, top}, .copied_bytes = {40 * kMiB, 4 * kMiB}},
      {.stack = {wrapper, counters, top},
       .process = 1,
       .copied_bytes = {153 * kMiB, 3 * kMiB},
       .written_bytes = 15 * kMiB,
       .changed_bytes = 2 * kMiB,
       .heap = {{2000}, {300 * kMiB}, {90 * kMiB}, {}}},
      {.kind = SiteKind::kHoles, .copied_bytes = {47 * kMiB}},
  };
  capture.writers = {
      {{native("_int_malloc"), wrapper, ruby("serve", "/srv/app.rb", 41)}, {390 * kMiB}},
      {{}, {10 * kMiB}}};
  capture.sizes = {{64, {4000}, {kMiB}}, {4096, {1000, 50}, {899 * kMiB}}};
  capture.page_map = {16, {{"[heap]", 0x555500000000, {16, 16, 0, 8}, {64, 0, 0, 16}}}};
  return capture;
}

inline const std::string kHostileName =
    "</script><img src=x onerror=alert(1)>\x1b[31m\n\"a\";b\\\xff\xc2\x9b 7";

inline Capture hostile_server() {
  Capture capture = ruby_server();
  capture.command.push_back(kHostileName);
  capture.notes = {kHostileName};
  capture.runtime = capture.malloc = capture.sites[0].type = capture.sites[3].name = kHostileName;
  for (Process& process : capture.processes) process.command = process.ended = kHostileName;
  for (Frame& frame : capture.frames) frame.function = frame.file = kHostileName;
  capture.page_map.regions[0].name = kHostileName;
  return capture;
}

}  // namespace cowherd::testing

// Captures as files, the readers of /proc, and text made safe.

#include <gmock/gmock.h>
#include <unistd.h>

#include <random>

#include "tests/tools/captures.h"
#include "tests/tools/scratch.h"
#include "tools/capture/capture_file.h"
#include "tools/kernel/census.h"
#include "tools/render/diff.h"
#include "tools/render/html_page.h"
#include "tools/render/rows.h"
#include "tools/render/text_report.h"
#include "tools/support/error.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;

std::string refusal(const std::string& text) {
  try {
    (void)capture_from_json(text);
    return "accepted";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string edited(const std::string& from, const std::string& to) {
  std::string text = capture_to_json(ruby_server());
  return text.replace(text.find(from), from.size(), to);
}

TEST(CaptureFile, KeepsEveryFigure) {
  const std::string text = capture_to_json(ruby_server());
  const Capture capture = capture_from_json(text);
  EXPECT_EQ(capture_to_json(capture), text);
  EXPECT_EQ(capture.causes[Cause::kHoleReuse], 240 * kMiB);
  EXPECT_EQ(capture.sites[0].copied_bytes.error, 3 * kMiB);
  EXPECT_EQ(capture.sites[0].process, 0);
  EXPECT_EQ(capture.sites[0].written_bytes, std::nullopt);
  EXPECT_EQ(capture.processes[1].events[0].kind, EventKind::kMajorCollection);
}

// Recorded from a Ruby program whose two workers write to every string. It must never be edited.
TEST(CaptureFile, OneOfFormat1StillOpens) {
  const Capture capture = read_capture(COWHERD_SOURCE_DIR "/tests/tools/format1.json");
  EXPECT_EQ(capture.copied_bytes, 19763200);
  EXPECT_EQ(total(rows_by(capture, Metric::kCopied), Metric::kCopied).value, capture.copied_bytes);
  const std::string text = text_report(capture, {});
  EXPECT_THAT(text, HasSubstr("3 processes took 39.7 MiB"));
  EXPECT_THAT(text, HasSubstr("rb_str_times"));
}

TEST(CaptureFile, OpensAfterAnEditorSavedIt) {
  const std::string text = capture_to_json(ruby_server());
  std::string windows = "\xEF\xBB\xBF";
  for (const char byte : text) windows += byte == '\n' ? "\r\n\t" : std::string(1, byte);
  for (const std::string& saved :
       {windows, edited("4000", "4.0e3"),
        edited("{", R"({"added later": {"a": [1]}, "version": null,)")}) {
    EXPECT_EQ(capture_to_json(capture_from_json(saved)), text);
  }
}

TEST(CaptureFile, SaysWhyItIsRefused) {
  EXPECT_EQ(refusal(" \n"), "it is empty");
  EXPECT_THAT(refusal("\177ELF"), HasSubstr("not a cowherd capture"));
  EXPECT_THAT(refusal("\x1f\x8b\x08"), HasSubstr("compressed"));
  EXPECT_THAT(refusal("\xFF\xFE{"), HasSubstr("UTF-16"));
  EXPECT_THAT(refusal(R"({"name": "left-pad"})"), HasSubstr("JSON but not a cowherd capture"));
  EXPECT_THAT(refusal(R"({"format": 2})"), HasSubstr("use a newer cowherd"));
  EXPECT_THAT(refusal("{\"a\":" + std::string(1000000, '[')), HasSubstr("nested more than 32"));
  EXPECT_THAT(refusal(edited("4000,", "4000")), HasSubstr("line 6"));
  EXPECT_THAT(refusal(edited("\"pid\":101", "\"pid\":-1")), HasSubstr("processes[1].pid is not"));
  EXPECT_THAT(refusal(edited("\"pid\":101,", "")), HasSubstr("processes[1].pid is missing"));
  EXPECT_THAT(refusal(edited("\"parent\":0", "\"parent\":1")), HasSubstr("before its parent"));
  EXPECT_THAT(refusal(edited("\"stack\":[0", "\"stack\":[99")),
              HasSubstr("sites[0] names a frame"));
}

TEST(CaptureFile, EveryTruncationIsNamedAsOne) {
  const std::string text = capture_to_json(hostile_server());
  for (size_t size = 1; size + 1 < text.size(); size += 7) {
    ASSERT_THAT(refusal(text.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(CaptureFile, AnyFiguresThatAreAcceptedCanBeShown) {
  const Capture original = ruby_server();
  const std::string text = capture_to_json(original);
  std::mt19937 random(1);
  int shown = 0;
  for (int round = 0; round < 300; ++round) {
    std::string damaged = text;
    for (int edit = 0; edit < 6; ++edit) {
      const size_t at = damaged.find_first_of("123456789", random() % (damaged.size() - 40));
      const char* const extremes[] = {"0", "1", "4294967295", "18446744073709551615"};
      if (at == std::string::npos || damaged[at - 1] != ':') continue;
      damaged.replace(at, damaged.find_first_of(",}", at) - at, extremes[random() % 4]);
    }
    if (refusal(damaged) != "accepted") continue;
    const Capture capture = capture_from_json(damaged);
    EXPECT_THAT(text_report(capture, {}), HasSubstr("ruby app.rb"));
    EXPECT_THAT(html_report(capture, Metric::kPeak, ""), HasSubstr("ruby app.rb"));
    EXPECT_THAT(diff_report(original, capture, Metric::kCopied, 5, {}), HasSubstr("at the peak"));
    ++shown;
  }
  EXPECT_GT(shown, 100);
}

TEST(CaptureFile, IsReplacedWholeForItsOwnerAlone) {
  const Scratch scratch;
  const std::string path = scratch.write("capture.json", "old");
  const std::string old = scratch.path("old");
  ASSERT_EQ(link(path.c_str(), old.c_str()), 0);
  ASSERT_EQ(symlink("capture.json", scratch.path("link").c_str()), 0);
  write_capture(ruby_server(), scratch.path("link"));
  EXPECT_EQ(read_capture(path).copied_bytes, 400 * kMiB);
  EXPECT_EQ(scratch.shell("cat old; stat -c ' %a' capture.json; ls -A").out,
            "old 600\ncapture.json\nlink\nold\n");
  EXPECT_THROW(check_writable(scratch.path("no/such")), Error);
  EXPECT_THROW(check_writable(scratch.path("")), Error);
}

TEST(Text, ControlsAndBadBytesAreSpelledOut) {
  EXPECT_EQ(printable("a\x1b[0m\n\xff\xc0\x80 é 日\xc2\x9b"),
            "a\\x1b[0m\\n\\xff\\xc0\\x80 é 日\\u009b");
  EXPECT_EQ(shorten("日本語のテキスト", 9), "日本…スト");
  EXPECT_EQ(format_bytes(1023 * 1024), "1.00 MiB");
  EXPECT_EQ(format_count(12045), "12,045");
}

TEST(Text, AShellReadsQuotedWordsBack) {
  for (const std::string& word : {kHostileName, std::string("it's $HOME\\ *"), std::string()}) {
    EXPECT_EQ(
        run_program({"bash", "-c", "printf '[%s]' " + shell_word(word)}, {"LC_ALL=C.UTF-8"}).out,
        '[' + word + ']');
  }
}

TEST(Kernel, ReadsMappingsWithSpacesInTheirNames) {
  const auto mappings = kernel::parse_smaps(
      "7f00-8f00 rw-s 00001000 08:01 42     /dev/shm/a b (deleted)\n"
      "Rss:    8 kB\nPss:   4 kB\nPss_Dirty:  1 kB\nVmFlags: rd wr\n"
      "a000-b000 ---p 00000000 00:00 0 \nPrivate_Dirty: 4 kB\n");
  ASSERT_EQ(mappings.size(), 2);
  EXPECT_EQ(mappings[0].name, "/dev/shm/a b (deleted)");
  EXPECT_EQ(mappings[0].use.proportional, 4096);
  EXPECT_EQ(kind_of(mappings[0]), kernel::MappingKind::kSharedMemory);
  EXPECT_EQ(mappings[1].start, 0xa000);
  EXPECT_EQ(kind_of(mappings[1]), kernel::MappingKind::kAnonymous);
}

TEST(Kernel, ReadsAStatusWhoseNameHoldsParentheses) {
  const auto status = kernel::parse_status(
      "7 (a) 1 (b) S 3 7 7 0 -1 4194368 55 0 0 0 1 2 0 0 20 0 1 0 999 4096 12 0\n");
  ASSERT_TRUE(status);
  EXPECT_EQ(status->name, "a) 1 (b");
  EXPECT_EQ(std::tuple(status->parent_pid, status->minor_faults, status->start_ticks,
                       status->resident_pages, status->forked_without_exec),
            std::tuple(3, 55, 999, 12, true));
}

TEST(Kernel, TheTightestCgroupAboveAProcessIsItsLimit) {
  const Scratch root;
  root.shell(
      "mkdir -p proc/1 proc/2 sys/fs/cgroup/{a/b,memory/c}; echo 0::/a/b > proc/1/cgroup;"
      "echo 4:memory:/c > proc/2/cgroup; cd sys/fs/cgroup; echo max > a/b/memory.max;"
      "echo 5000 > a/memory.max; echo 7000 > memory/c/memory.limit_in_bytes");
  EXPECT_EQ(kernel::memory_limit(1, root.path("")), 5000);
  EXPECT_EQ(kernel::memory_limit(2, root.path("")), 7000);
  EXPECT_GT(kernel::memory_limit(3, root.path("")), 64 * kMiB);
}

}  // namespace
}  // namespace cowherd::testing

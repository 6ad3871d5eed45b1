// Programs that know nothing of the library run with it preloaded.
#include <gmock/gmock.h>

#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;
using Words = std::vector<std::string>;

const std::string kPreload = "LD_PRELOAD=" MALLOC_LIBRARY;
const std::string kSource = COWHERD_SOURCE_DIR;
const std::string kFixtures = COWHERD_BUILD_DIR "/tests/malloc/";

/// Returns the output. The line of statistics proves that our malloc served the program.
std::string run_on_ours(const Words& command, Words environment = {}) {
  environment.insert(environment.end(), {kPreload, "COWHERD_MALLOC_STATS=1"});
  const Outcome ours = run_program(command, environment);
  EXPECT_EQ(ours.status, 0) << ours.out << ours.err;
  EXPECT_THAT(ours.err, ::testing::ContainsRegex("cowherd malloc: .* mapped=[1-9]"));
  return ours.out;
}

void expect_as_on_glibc(const Words& command, const Words& environment = {}) {
  const Outcome theirs = run_program(command, environment);
  ASSERT_EQ(theirs.status, 0) << theirs.err;
  ASSERT_NE(theirs.out, "");
  EXPECT_EQ(run_on_ours(command, environment), theirs.out);
}

/// Runs a script in an empty folder.
Words script(const std::string& text) {
  return {"bash", "-euo", "pipefail", "-c",
          R"(folder=$(mktemp -d); trap 'rm -rf "$folder"' EXIT; cd "$folder"; )" + text};
}

TEST(Programs, Ruby) {
  expect_as_on_glibc({"ruby", "-rjson", "-rdigest/sha1", "-e", R"(
    $stdout.sync = true
    table = (0...50_000).to_h { |i| ["key#{i}", ['v' * (i % 700), i, i * 2**70]] }
    digest = -> { Digest::SHA1.hexdigest(JSON.generate(table)) }
    2.times do |n|
      Process.wait(fork { table.delete_if { |_, v| v[1] % 3 == n }; GC.start; puts digest.call })
    end
    puts Array.new(3) { Thread.new(&digest) }.map(&:value))"});
}

TEST(Programs, CPythonPassesItsOwnTests) {
  const Outcome run = run_program(
      script("/usr/bin/python3 -m unittest test.test_{dict,list,set,bytes,deque,struct,re,fork1,"
             "threading_local}"),
      {kPreload, "PYTHONMALLOC=malloc"});
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(run.err, ::testing::ContainsRegex("Ran [0-9]{4} tests"));
  expect_as_on_glibc(
      {"/usr/bin/python3", "-c", "print(hash(tuple(len(str(7**i)) for i in range(3000))))"},
      {"PYTHONMALLOC=malloc"});
}

TEST(Programs, Perl) {
  expect_as_on_glibc({"perl", "-Mthreads", "-e", R"(
    sub work {
      my (%table, $text);
      $table{$_ * 7919 % 30011} .= "x$_" for 1 .. 100000;
      $text .= "$_=$table{$_};" for sort keys %table;
      return unpack('%32C*', $text) . ' ' . length($text) . "\n";
    }
    $| = 1;
    print $_->join for map { threads->create(\&work) } 1 .. 2;
    fork ? wait : print work;)"});
}

TEST(Programs, Git) {
  expect_as_on_glibc(script(R"(
    git init -q .
    cp -r "$SOURCE"/{allocator,tools} .
    for round in 1 2 3; do
      git add .
      git -c user.name=a -c user.email=a@example.org commit -qm "$round"
      sed -i "${round}0d" tools/*/*.cc
    done
    git -c pack.threads=4 repack -qadf
    git fsck
    git log -p --format=%T | sha1sum)"),
                     {"SOURCE=" + kSource, "GIT_CONFIG_GLOBAL=/dev/null"});
}

TEST(Programs, TheCompiler) {
  expect_as_on_glibc({COMPILER, "-std=c++20", "-O2", "-S", "-o-", "-I" + kSource,
                      kSource + "/allocator/page_heap.cc"});
}

TEST(Programs, RedisSavesAndLoadsTheSameData) {
  expect_as_on_glibc(script(R"sh(
    cli() { redis-cli -s socket "$@"; }
    redis-server --port 0 --unixsocket socket --save '' --enable-debug-command local >log &
    until cli ping &>/dev/null; do kill -0 $!; sleep 0.02; done
    cli debug populate 50000 key 300
    cli bgsave
    cli eval "for i = 0, 20000 do redis.call('append', 'key:' .. i * 7, 'more') end" 0
    while [[ $(cli info persistence) == *bgsave_in_progress:1* ]]; do sleep 0.02; done
    cli debug digest
    cli debug reload nosave
    cli debug digest
    cli shutdown nosave
    wait $!)sh"));
}

TEST(Programs, StressNg) {
  const Outcome run = run_program(
      script("stress-ng --malloc 1 --malloc-pthreads 3 --malloc-ops 100000 --malloc-max 4096 "
             "--malloc-bytes 300k --verify --timeout 60 2>&1"),
      {kPreload});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, HasSubstr(" successful run completed"));
  EXPECT_THAT(run.out, ::testing::Not(::testing::ContainsRegex("fail:|cowherd:|preloaded")));
}

TEST(Preload, ForkHandlersOfOtherLibrariesMayAllocateEvenFirst) {
  expect_as_on_glibc({kFixtures + "malloc_first_call"});
}

TEST(Preload, OperatorsThatTheProgramReplacesServeTheOtherForms) {
  EXPECT_EQ(run_on_ours({kFixtures + "malloc_own_operators"}), "5 5\n");
}

TEST(Preload, TrivialProgramStaysWithinAMebibyteOfGlibc) {
  const Words command = {"perl", "-ne", R"(print /^Anonymous: *(\d+)/)", "/proc/self/smaps_rollup"};
  EXPECT_LT(std::stol(run_on_ours(command)), std::stol(run_program(command).out) + 512);
}

TEST(Preload, NeedsOnlyLibc) {
  const std::string libraries = run_program({"ldd", MALLOC_LIBRARY}).out;
  EXPECT_THAT(libraries, HasSubstr("libc.so"));
  EXPECT_THAT(libraries, ::testing::Not(::testing::ContainsRegex("libstdc|libgcc")));
}

TEST(Preload, PageSizeIsReadAsPeopleTypeItOrRefusedByName) {
  const auto with = [](const std::string& value) {
    return run_program({kFixtures + "malloc_first_call"},
                       {kPreload, "COWHERD_MALLOC_STATS=1", "COWHERD_MALLOC_PAGE_SIZE=" + value});
  };
  for (const char* value : {"128k", "128K", " 128 KiB\r", "131072"}) {
    EXPECT_THAT(with(value).err, HasSubstr("page_size=131072"));
  }
  for (const std::string value : {"48k", "2M", "1k", "large"}) {
    EXPECT_THAT(with(value).err, HasSubstr("COWHERD_MALLOC_PAGE_SIZE is '" + value + "'; give"));
  }
}

TEST(Preload, ProfilerRunsAProgramOnIt) {
  const Outcome run =
      run_program(script(R"("$COWHERD" run -o capture.json --malloc cowherd -- ruby -e '
        strings = Array.new(100_000) { "s" * 200 }
        Process.wait(fork { strings.each { |s| s.setbyte(0, 1) } })')"),
                  {"COWHERD=" COWHERD_COMMAND});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.err, HasSubstr("malloc: cowherd"));
}

}  // namespace
}  // namespace cowherd::testing

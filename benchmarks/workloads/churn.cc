// Allocation and little else: replaces entries of a map of strings, at three allocations a step.
// Usage: churn [STEPS]
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace {

using Table = std::map<std::string, std::string>;

[[gnu::noinline]] std::string make_key(unsigned number) {
  std::string key(24, 'k');
  for (int digit = 0; digit < 3; ++digit, number >>= 4) {
    key[digit] = static_cast<char>('a' + (number & 15));
  }
  return key;
}

[[gnu::noinline]] void replace(Table& table, unsigned random) {
  std::string key = make_key(random % 1024);
  table.erase(key);
  table.emplace(std::move(key), std::string(20 + (random >> 10) % 300, 'v'));
}

}  // namespace

int main(int argc, char** argv) {
  const long steps = argc > 1 ? std::atol(argv[1]) : 6'700'000;
  Table table;
  uint64_t random = 1;
  for (long step = 0; step < steps; ++step) {
    random = random * 16807 % 2147483647;
    replace(table, static_cast<unsigned>(random));
  }
  std::printf("entries=%zu allocations=%ld\n", table.size(), steps * 3);
}

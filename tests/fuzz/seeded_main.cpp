// Usage: fuzz_TARGET FOLDER RUNS. Stands in for libFuzzer in a build that lacks it: runs the files
// in FOLDER, and then RUNS mutations of them, which are the same every time.

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <vector>

#include "base/descriptor.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

void Mutate(std::string& input, std::mt19937_64& random) {
  constexpr std::array<uint64_t, 8> kEdges = {0,      1,          0x7f,       0xff,
                                              0x8000, 0x7fffffff, 1ULL << 63, UINT64_MAX};
  if (input.empty()) return;
  // Logs are mostly zeros, and what matters lies around the rest.
  size_t at = random() % input.size();
  for (int tries = 0; tries < 8 && input[at] == 0; ++tries) at = random() % input.size();
  at -= std::min(at, random() % 4);
  const size_t width = std::min(size_t{1} << random() % 4, input.size() - at);
  const uint64_t choice = random() % 32;
  if (choice == 0) {
    input.resize(at);
  } else if (choice == 1) {
    input.erase(at, width);
  } else if (choice < 6) {
    const std::string part = input.substr(random() % input.size(), 4 * width);
    input.replace(at, part.size(), part);
  } else if (choice < 12) {
    input[at] = static_cast<char>(input[at] ^ 1 << random() % 8);
  } else {
    const uint64_t value = choice < 22 ? kEdges.at(random() % kEdges.size()) : random();
    std::memcpy(&input[at], &value, width);
  }
}

// From a block of just that size, so that a sanitizer sees any read past it.
void Run(const std::string& input) {
  const std::vector<uint8_t> exact(input.begin(), input.end());
  LLVMFuzzerTestOneInput(exact.data(), exact.size());
}

void RunAll(const std::filesystem::path& folder, uint64_t runs) {
  std::vector<std::string> seeds;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    seeds.push_back(ReadStart(entry.path(), size_t{64} << 20));
  }
  Require(!seeds.empty(), "there are seeds");
  std::ranges::sort(seeds);
  // A crash leaves its input here.
  const std::string last_path = folder.string() + ".last";
  std::ofstream last(last_path, std::ios::binary);
  std::mt19937_64 random(1);
  for (uint64_t run = 0; run < seeds.size() + runs; ++run) {
    std::string input = seeds[run % seeds.size()];
    for (uint64_t left = run < seeds.size() ? 0 : 1 + random() % 6; left != 0; --left) {
      Mutate(input, random);
    }
    last.seekp(0).write(input.data(), static_cast<std::streamsize>(input.size())).flush();
    std::filesystem::resize_file(last_path, input.size());
    Run(input);
  }
  std::filesystem::remove(last_path);
  printf("%zu seeds and %zu mutations\n", seeds.size(), runs);
}

}  // namespace
}  // namespace gpuguard::fuzz

int main(int argc, char** argv) {
  gpuguard::fuzz::Require(argc == 3, "usage: fuzz_TARGET FOLDER RUNS");
  gpuguard::fuzz::RunAll(argv[1], strtoull(argv[2], nullptr, 10));
}

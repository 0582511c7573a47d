// Run it under the preload. Prints what a call costs among few live blocks, and among a million.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <random>
#include <vector>

extern "C" int cuMemAlloc_v2(uintptr_t* block, size_t bytes);
extern "C" int cuMemFree_v2(uintptr_t block);

namespace {

double Nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

// Blocks are replaced at random, which is the worst case for the processor's caches.
double CostAmong(size_t live, std::vector<uintptr_t>& blocks) {
  constexpr int kPairs = 50'000;
  while (blocks.size() < live) cuMemAlloc_v2(&blocks.emplace_back(), 512);
  std::minstd_rand random(live);
  double best = 1e18;
  for (int round = 0; round < 5; ++round) {
    const double start = Nanoseconds();
    for (int i = 0; i < kPairs; ++i) {
      uintptr_t& block = blocks[random() % live];
      cuMemFree_v2(block);
      cuMemAlloc_v2(&block, 512);
    }
    best = std::min(best, (Nanoseconds() - start) / kPairs / 2);
  }
  std::printf("%8zu live blocks: %5.0f ns a call\n", live, best);
  return best;
}

}  // namespace

int main() {
  std::vector<uintptr_t> blocks;
  const double few = CostAmong(1'000, blocks);
  CostAmong(100'000, blocks);
  std::printf("ratio %.2f\n", CostAmong(1'000'000, blocks) / few);
}

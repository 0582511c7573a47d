#include "selftest/gate.h"

#include "log/shared_memory.h"
#include "selftest/outcome.h"
#include "support/clock.h"

namespace gpuguard::selftest {
namespace {

// A poll takes a GPU about a microsecond, so a kernel that was forgotten ends within seconds.
constexpr uint32_t kMostPolls = 1 << 23;
constexpr uint32_t kEnded = 2;

struct Words {
  uint32_t open;
  uint32_t state;
};

Words& WordsIn(const Gpu::Pinned& memory) { return *static_cast<Words*>(memory.host); }

}  // namespace

Gate::Gate(const Gpu& gpu) : gpu_(gpu), words_(gpu.AllocatePinned(sizeof(Words))) { gpu.WarmUp(); }

void Gate::Hold(Address stream) const {
  Words& words = WordsIn(words_);
  log::Publish(words.open, 0);
  log::Publish(words.state, 0);
  gpu_.launch.Require(gpu_.TryLaunch(kHold, stream, words_.device, kMostPolls));
  // Some drivers submit nothing until they are asked about it.
  for (const Deadline pace(UINT64_MAX); log::Acquire(words.state) == 0; pace.Pause()) {
    gpu_.query_stream.Try(stream);
  }
  if (HasEnded()) GiveUp("the kernel that was to hold up a stream ended by itself");
}

void Gate::Open() const { log::Publish(WordsIn(words_).open, 1); }

bool Gate::HasEnded() const { return log::Acquire(WordsIn(words_).state) == kEnded; }

}  // namespace gpuguard::selftest

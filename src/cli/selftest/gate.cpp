#include "cli/selftest/gate.h"

#include "base/clock.h"
#include "cli/selftest/outcome.h"
#include "log/shared_memory.h"

namespace gpuguard::selftest {
namespace {

// A poll takes a GPU about a microsecond, so a kernel that was forgotten ends within seconds.
constexpr uint32_t kMostPolls = 1 << 23;
constexpr uint32_t kEnded = 2;

struct Flags {
  uint32_t open;
  uint32_t state;
};

Flags& FlagsIn(const Gpu::Pinned& memory) { return *static_cast<Flags*>(memory.host); }

}  // namespace

Gate::Gate(const Gpu& gpu) : gpu_(gpu), flags_(gpu.AllocatePinned(sizeof(Flags))) { gpu.WarmUp(); }

void Gate::Hold(Address stream) const {
  Flags& flags = FlagsIn(flags_);
  log::Publish(flags.open, 0);
  log::Publish(flags.state, 0);
  gpu_.launch.Require(gpu_.TryLaunch(kHold, stream, flags_.device, kMostPolls));
  // Some drivers submit nothing until they are asked about it.
  for (const Deadline pace(UINT64_MAX); log::Acquire(flags.state) == 0; pace.Pause()) {
    gpu_.query_stream.Try(stream);
  }
  if (HasEnded()) GiveUp("the kernel that was to hold up a stream ended by itself");
}

void Gate::Open() const { log::Publish(FlagsIn(flags_).open, 1); }

bool Gate::HasEnded() const { return log::Acquire(FlagsIn(flags_).state) == kEnded; }

}  // namespace gpuguard::selftest

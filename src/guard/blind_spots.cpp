#include "guard/blind_spots.h"

#include <atomic>

#include "support/descriptor.h"
#include "support/text.h"

namespace gpuguard::guard {
namespace {

constinit std::atomic<uint32_t> known = 0;

}  // namespace

void NoteUnseenWork(log::BlindSpot how) noexcept { known |= how; }

// It runs the program's code in the program's context, through the driver's private interfaces.
void LookForOptix() {
  if (Contains(ReadStart("/proc/self/maps", size_t{16} << 20), "/libnvoptix.so")) {
    NoteUnseenWork(log::kOptix);
  }
}

void StoreBlindSpots(log::Fault& fault) {
  if (fault.frozen == 0) fault.blind |= known;
}

}  // namespace gpuguard::guard

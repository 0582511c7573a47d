#include "model/pointers.h"

#include <algorithm>

namespace gpuguard {

using enum log::HintKind;

std::optional<log::HintKind> AccessTo(const log::Allocation& block, const log::Event& launch,
                                      const log::Header& header) {
  const auto& peers = header.peers;
  const auto known = [&](int device) { return device >= 0 && device < std::ssize(peers); };
  if (!known(launch.device) || !known(block.device) || block.device == launch.device) return {};
  if (block.memory == log::Memory::kPool || block.memory == log::Memory::kPhysical) {
    return kOtherDevice;
  }
  const bool off =
      block.memory == log::Memory::kDevice && (peers[launch.device] >> block.device & 1) == 0;
  return off ? std::optional(kNoPeerAccess) : std::nullopt;
}

uint64_t AlignmentOf(uint64_t address) {
  address |= kWidestLoad;
  return address & -address;
}

bool LeavesBadPointer(const log::Oom& oom) {
  return oom.call.op == Op::kAlloc && oom.outcome != log::OomOutcome::kCallerRecovers &&
         oom.call.memory != log::Memory::kTensor && oom.call.memory != log::Memory::kPinned;
}

}  // namespace gpuguard

#include "preload/throw/result_use.h"

#include <algorithm>
#include <vector>

#include "preload/throw/decode.h"
#include "preload/throw/module.h"

namespace gpuguard::unwind {
namespace {

constexpr size_t kMostRuns = 256;
constexpr int kLongestRun = 1024;

// The liveness of the result's register, within one function and those that it jumps to.
class Liveness {
 public:
  enum Fate { kOverwritten, kReturned, kMayBeRead };

  explicit Liveness(const Module& module) : module_(module) {}

  Fate From(uintptr_t address) {
    Add(address);
    for (size_t i = 0; i < runs_.size() && fate_ != kMayBeRead; ++i) {
      fate_ = runs_.size() > kMostRuns ? kMayBeRead : std::max(fate_, Follow(runs_[i]));
    }
    return fate_;
  }

 private:
  static constexpr Fate kAtCall = kResultIsFirstArgument ? kMayBeRead : kOverwritten;

  void Add(uintptr_t address) {
    if (std::ranges::find(runs_, address) == runs_.end()) runs_.push_back(address);
  }

  Fate Follow(uintptr_t address) {
    NativeDecoder decoder;
    for (int i = 0; i < kLongestRun; ++i) {
      const std::span<const uint8_t> code = module_.CodeAt(address);
      const Instruction instruction = decoder.Decode(code);
      if (instruction.kind == Instruction::kTrap) return kOverwritten;
      const Effects effects = NativeEffects(code);
      if ((effects.may_read & Bit(kResultRegister)) != 0) return kMayBeRead;
      if ((effects.overwrites & Bit(kResultRegister)) != 0) return kOverwritten;
      address += instruction.length;
      switch (instruction.kind) {
        case Instruction::kBranch:
          Add(instruction.target);
          break;
        case Instruction::kJump:
          // Through a slot, it is a tail call. A jump table's targets are not known.
          if (instruction.target == 0) return instruction.slot != 0 ? kAtCall : kMayBeRead;
          Add(instruction.target);
          return kOverwritten;
        case Instruction::kCall:
          return kAtCall;
        case Instruction::kReturn:
          return kReturned;
        case Instruction::kPlain:
          break;
        default:
          return kMayBeRead;
      }
    }
    return kMayBeRead;
  }

  const Module& module_;
  std::vector<uintptr_t> runs_;
  Fate fate_ = kOverwritten;
};

}  // namespace

bool DiscardsResult(std::span<const Frame> frames) {
  for (const Frame& frame : frames) {
    const std::optional<Module> module = Module::Containing(frame.address - 1);
    if (!module) return false;
    const Liveness::Fate fate = Liveness(*module).From(frame.address);
    if (fate != Liveness::kReturned) return fate == Liveness::kOverwritten;
  }
  return false;
}

}  // namespace gpuguard::unwind

#include "preload/throw/landing_pad.h"

#include <algorithm>
#include <array>
#include <optional>

#include "preload/throw/decode.h"
#include "preload/throw/frame_entry.h"
#include "preload/throw/lsda.h"

namespace gpuguard::unwind {
namespace {

enum class Callee { kOther, kTerminate, kResume, kBeginCatch, kEndCatch, kRethrow, kNoReturn };

struct KnownFunction {
  const char* name;
  Callee callee;
};

constexpr KnownFunction kKnownFunctions[] = {
    {"_ZSt9terminatev", Callee::kTerminate},
    {"__cxa_call_terminate", Callee::kTerminate},  // g++ 14 and later.
    {"_Unwind_Resume", Callee::kResume},
    {"__cxa_begin_catch", Callee::kBeginCatch},
    {"__cxa_end_catch", Callee::kEndCatch},
    {"__cxa_rethrow", Callee::kRethrow},
    // Reached only by a type that an exception specification forbids, which the tables do show.
    {"__cxa_call_unexpected", Callee::kNoReturn},
    {"__cxa_throw", Callee::kNoReturn},
    {"__stack_chk_fail", Callee::kNoReturn},
    {"__assert_fail", Callee::kNoReturn},
    {"abort", Callee::kNoReturn},
    {"exit", Callee::kNoReturn},
    {"_exit", Callee::kNoReturn},
};

// Enough for a PLT entry of any linker, and for clang's helper with a frame pointer and hardening.
constexpr int kLongestStub = 10;

Callee CalleeInSlot(const Module& module, uintptr_t slot) {
  const std::string_view name = module.NameOfSlot(slot);
  for (const KnownFunction& known : kKnownFunctions) {
    if (name == known.name) return known.callee;
  }
  return Callee::kOther;
}

// Skips the plain instructions at `address`, and leaves it just after the one that it returns.
Instruction NextTransfer(const Module& module, uintptr_t& address) {
  NativeDecoder decoder;
  for (int i = 0; i < kLongestStub; ++i) {
    const Instruction instruction = decoder.Decode(module.CodeAt(address));
    address += instruction.length;
    if (instruction.kind != Instruction::kPlain) return instruction;
  }
  return {};
}

// Goes by the relocation and not by what the slot holds, which lazy binding has yet to fill in.
Callee NamedCallee(const Module& module, const Instruction& transfer) {
  if (transfer.slot != 0) return CalleeInSlot(module, transfer.slot);
  if (transfer.target == 0) return Callee::kOther;
  uintptr_t address = transfer.target;
  const Instruction stub = NextTransfer(module, address);
  if (stub.kind == Instruction::kJump && stub.slot != 0) return CalleeInSlot(module, stub.slot);
  for (const KnownFunction& known : kKnownFunctions) {
    if (module.Export(known.name) == transfer.target) return known.callee;
  }
  return Callee::kOther;
}

// __clang_call_terminate is hidden, so a stripped program has only its body to know it by.
bool IsClangTerminateHelper(const Module& module, uintptr_t address) {
  for (const Callee expected : {Callee::kBeginCatch, Callee::kTerminate}) {
    const Instruction call = NextTransfer(module, address);
    if (call.kind != Instruction::kCall || NamedCallee(module, call) != expected) return false;
  }
  return true;
}

Callee Identify(const Module& module, const Instruction& transfer) {
  const Callee named = NamedCallee(module, transfer);
  const bool local_call = named == Callee::kOther && transfer.kind == Instruction::kCall;
  return local_call && IsClangTerminateHelper(module, transfer.target) ? Callee::kTerminate : named;
}

// Visits each run of instructions that can be reached from a landing pad.
class Walk {
 public:
  Walk(const Module& module, uintptr_t landing_pad) : module_(module), origin_(landing_pad) {}

  PadFlow Run() {
    Add(origin_, false);
    for (size_t i = 0; i < run_count_; ++i) {
      // Once a handler is known to be able to finish, nothing more in the handlers matters.
      if (runs_[i].in_handler && flow_.handler_may_finish) continue;
      Follow(origin_ + runs_[i].offset, runs_[i].in_handler);
    }
    return flow_;
  }

 private:
  // Packed, since the thread may have little stack.
  struct Start {
    int32_t offset : 31;
    bool in_handler : 1;
    bool operator==(const Start&) const = default;
  };

  void Lose(bool in_handler) { (in_handler ? flow_.handler_may_finish : flow_.incomplete) = true; }

  void Add(uintptr_t address, bool in_handler) {
    const Start start{static_cast<int32_t>(address - origin_), in_handler};
    const auto end = runs_.begin() + run_count_;
    if (origin_ + start.offset != address || run_count_ == runs_.size()) {
      Lose(in_handler);
    } else if (std::find(runs_.begin(), end, start) == end) {
      runs_[run_count_++] = start;
    }
  }

  void Follow(uintptr_t address, bool in_handler) {
    const std::optional<FrameEntry> function = FindFrameEntry(module_, address);
    if (!function) return Lose(in_handler);
    NativeDecoder decoder;
    while (address < function->end) {
      const Instruction instruction = decoder.Decode(module_.CodeAt(address));
      address += instruction.length;
      switch (instruction.kind) {
        case Instruction::kPlain:
          // With -fno-plt the call may lie beyond a branch, where the register is forgotten.
          if (!in_handler && instruction.slot != 0) {
            flow_.terminates |= CalleeInSlot(module_, instruction.slot) == Callee::kTerminate;
          }
          break;
        case Instruction::kBranch:
          Jump(instruction, address, in_handler);
          break;
        case Instruction::kJump:
          return Jump(instruction, address, in_handler);
        case Instruction::kCall:
          if (Reach(Identify(module_, instruction), address, in_handler)) return;
          // Code never runs on into a landing pad, so that call does not return.
          if (function->lsda != 0 && Lsda(module_, *function).IsLandingPad(address)) return;
          break;
        case Instruction::kTrap:
          return;
        case Instruction::kReturn:
        case Instruction::kUnknown:
          return Lose(in_handler);
      }
    }
  }

  void Jump(const Instruction& jump, uintptr_t next, bool in_handler) {
    if (Reach(NamedCallee(module_, jump), next, in_handler)) return;
    if (jump.target != 0) return Add(jump.target, in_handler);
    // g++ chooses among many handlers by a jump table. The way on for every other type is also the
    // target of the range check before it, so that is not lost.
    if (in_handler) Lose(in_handler);
  }

  // Returns true if the run ends at this callee.
  bool Reach(Callee callee, uintptr_t next, bool in_handler) {
    switch (callee) {
      case Callee::kTerminate:
        (in_handler ? flow_.handler_terminates : flow_.terminates) = true;
        return true;
      case Callee::kResume:
        flow_.resumes |= !in_handler;
        return true;
      case Callee::kBeginCatch:
        flow_.enters_handler = true;
        Add(next, true);
        return true;
      case Callee::kEndCatch:
        // Outside a handler, this is the cleanup of one that the exception is leaving.
        flow_.handler_may_finish |= in_handler;
        return in_handler;
      case Callee::kRethrow:
        if (in_handler) flow_.rethrow = next - 1;
        return true;
      case Callee::kNoReturn:
        return true;
      case Callee::kOther:
        break;
    }
    return false;
  }

  const Module& module_;
  uintptr_t origin_;
  std::array<Start, 384> runs_{};
  size_t run_count_ = 0;
  PadFlow flow_;
};

}  // namespace

PadFlow FollowLandingPad(const Module& module, uintptr_t landing_pad) {
  return Walk(module, landing_pad).Run();
}

}  // namespace gpuguard::unwind

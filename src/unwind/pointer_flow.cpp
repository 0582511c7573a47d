#include "unwind/pointer_flow.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "unwind/decode.h"
#include "unwind/frame_entry.h"
#include "unwind/module.h"

namespace gpuguard::unwind {
namespace {

constexpr size_t kMostStackBytes = 8192;
constexpr size_t kMostInstructions = 200'000;
constexpr size_t kMostPaths = 4096;
// For calls that are not on the way to the launch. At -O0, a smart pointer's test is this deep.
constexpr int kDeepestCall = 7;
constexpr size_t kOffTheWay = SIZE_MAX;

struct Value {
  enum Kind : uint8_t { kUnknown, kKnown, kConstant, kFailedPointer };

  bool has_number() const { return kind == kKnown || kind == kConstant; }
  Value LowerHalf() const { return kind == kConstant ? Value{kind, number & UINT32_MAX} : Value{}; }

  Kind kind = kUnknown;
  uintptr_t number = 0;
};

using Registers = std::array<Value, kRegisters>;

// Where a function that has been entered goes back to.
struct Return {
  uintptr_t address;
  Registers registers;
  size_t launch_frame;  // The index of `address` among the launch's, or kOffTheWay.
  int depth;            // Of the calls off the way, with this one.
  uint64_t hash;        // Of all the return addresses.
  std::shared_ptr<const Return> outer;
};

struct Path {
  uintptr_t address = 0;
  size_t frame = 0;  // Of the failure's.
  std::shared_ptr<const Return> entered;
  Registers registers;
  std::map<uintptr_t, Value> stored;
  bool checked = false;
};

uint64_t Mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// The host's variables lie between a sanitizer's red zones, and its other threads may write them.
__attribute__((no_sanitize("address", "thread"))) uintptr_t WordAt(uintptr_t address) {
  return *reinterpret_cast<const volatile uintptr_t*>(address);
}

class Walk {
 public:
  Walk(const Snapshot& failure, std::span<const uintptr_t> launch,
       std::span<const uintptr_t> arguments, const std::function<Callee(uintptr_t)>& classify)
      : failure_(failure), launch_(launch), arguments_(arguments), classify_(classify) {}

  PointerFlow Run() {
    Path first;
    first.stored[failure_.variable] = {Value::kFailedPointer};
    if (Resume(first, 0)) paths_.push_back(first);
    // Breadth first, so that a long detour does not use up the instructions.
    while (!paths_.empty()) {
      Path path = std::move(paths_.front());
      paths_.pop_front();
      while (Advance(path)) {
      }
    }
    if (!reached_) return {checked_anywhere_, std::vector<Source>(arguments_.size())};
    return flow_;
  }

 private:
  bool Resume(Path& path, size_t index) const {
    if (index >= failure_.frames.size()) return false;
    const Frame& frame = failure_.frames[index];
    path.frame = index;
    path.address = frame.address;
    path.registers[kStackPointer] = {Value::kKnown, frame.stack};
    for (size_t i = 0; i < frame.saved.size(); ++i) {
      path.registers[kCalleeSaved[i].number] = {Value::kKnown, frame.saved[i]};
    }
    return true;
  }

  // Paths that differ only in other values count as one.
  bool IsNew(const Path& path) {
    uint64_t hash = Mix(Mix(path.address, path.frame), path.entered ? path.entered->hash : 0);
    hash = Mix(hash, path.checked ? 1 : 0);
    for (size_t i = 0; i < kRegisters; ++i) {
      if (path.registers[i].kind == Value::kFailedPointer) hash = Mix(hash, i);
    }
    for (const auto& [address, value] : path.stored) {
      // What lies below the stack pointer is left over from a call.
      const uintptr_t below = path.registers[kStackPointer].number - address;
      if (value.kind == Value::kFailedPointer && (below <= 128 || below > kMostStackBytes)) {
        hash = Mix(hash, address);
      }
    }
    return seen_.insert(hash).second;
  }

  Value Load(const Path& path, Value address) const {
    if (!address.has_number()) return {};
    if (const auto stored = path.stored.find(address.number); stored != path.stored.end()) {
      return stored->second;
    }
    const uintptr_t offset = address.number - failure_.frames[0].stack;
    if (offset % 8 == 0 && offset / 8 < failure_.stack.size()) {
      return {Value::kKnown, failure_.stack[offset / 8]};
    }
    // Such as the global offset table.
    const std::span<const uint8_t> data = module_->DataAt(address.number);
    if (data.size() < sizeof(uintptr_t) || address.number % 8 != 0) return {};
    return {Value::kKnown, WordAt(address.number)};
  }

  static Value OperandOf(const Path& path, const Step& step) {
    const Value base =
        step.base == kNoRegister ? Value{Value::kConstant} : path.registers[step.base];
    const Value index = path.registers[step.index];
    if (base.kind == Value::kFailedPointer || index.kind == Value::kFailedPointer) {
      return {Value::kFailedPointer};
    }
    if (step.index != kNoRegister || !base.has_number()) return {};
    return {base.kind, base.number + step.offset};
  }

  void NoteCheck(Path& path) { checked_anywhere_ = path.checked = true; }

  void Apply(Path& path, const Effects& effects) {
    uint64_t lost = effects.changes | Bit(kScratch) | Bit(kNoRegister);
    for (const Step& step : std::span(effects.steps).first(effects.count)) {
      const Value operand = OperandOf(path, step);
      Value& value = path.registers[step.value];
      if (step.kind == Step::kTest) {
        if (value.kind == Value::kFailedPointer) NoteCheck(path);
      } else if (step.kind == Step::kStore) {
        if (operand.has_number()) path.stored[operand.number & ~uintptr_t{7}] = value;
      } else if (step.value != kNoRegister) {
        value = step.kind == Step::kSet    ? operand
                : step.kind == Step::kLoad ? Load(path, operand)
                                           : operand.LowerHalf();
        if (step.value != kScratch) lost &= ~Bit(step.value);
      }
    }
    for (; lost != 0; lost &= lost - 1) path.registers[__builtin_ctzll(lost)] = {};
  }

  // As a call leaves them.
  static Registers Preserved(const Registers& before) {
    Registers after;
    after[kStackPointer] = before[kStackPointer];
    for (const SavedRegister& saved : kCalleeSaved) after[saved.number] = before[saved.number];
    return after;
  }

  bool Leave(Path& path) {
    const Value result = path.registers[kResultRegister];
    if (const auto from = path.entered) {
      path.address = from->address;
      path.registers = from->registers;
      path.entered = from->outer;
    } else if (!Resume(path, path.frame + 1)) {
      return false;
    }
    path.registers[kResultRegister] = result;
    return IsNew(path);
  }

  void Arrive(const Path& path) {
    flow_.checked |= path.checked;
    flow_.arguments.resize(arguments_.size(), Source::kConstant);
    reached_ = true;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Value::Kind kind = Load(path, {Value::kKnown, arguments_[i]}).kind;
      Source& source = flow_.arguments[i];
      if (kind == Value::kFailedPointer) source = Source::kFailedPointer;
      if (kind != Value::kConstant && source == Source::kConstant) source = Source::kUnknown;
    }
  }

  // Of the call that has just been passed.
  size_t LaunchFrameOf(const Path& path) const {
    if (!path.entered) {
      const auto found = std::ranges::find(launch_, path.address);
      return found != launch_.end() ? found - launch_.begin() : kOffTheWay;
    }
    const size_t outer = path.entered->launch_frame;
    return outer != kOffTheWay && launch_[outer - 1] == path.address ? outer - 1 : kOffTheWay;
  }

  // The stack shows where a call through a pointer, or into another library, has gone.
  uintptr_t CalleeOnTheWay(uintptr_t target, uintptr_t inner_frame) const {
    if (target != 0 && !module_->CodeAt(inner_frame - 1).empty() &&
        classify_(target) == Callee::kProgram) {
      return target;
    }
    const std::optional<Module> module = Module::Containing(inner_frame - 1);
    const auto function = module ? FindFrameEntry(*module, inner_frame - 1) : std::nullopt;
    return function ? function->begin : 0;
  }

  bool Call(Path& path, uintptr_t target) {
    const size_t launch_frame = LaunchFrameOf(path);
    if (launch_frame == 0) {
      Arrive(path);
      return false;
    }
    const Return* outer = path.entered.get();
    int depth = outer != nullptr ? outer->depth : 0;
    if (launch_frame != kOffTheWay) {
      target = CalleeOnTheWay(target, launch_[launch_frame - 1]);
    } else if (outer == nullptr && path.address == failure_.frames[path.frame].address) {
      return false;  // A loop has come back to the allocation.
    } else {
      const Callee callee = target != 0 ? classify_(target) : Callee::kOpaque;
      if (callee == Callee::kLastError) NoteCheck(path);
      if (callee != Callee::kProgram || ++depth > kDeepestCall) target = 0;
    }
    if (target == 0) {
      path.registers = Preserved(path.registers);
      return true;
    }
    path.entered = std::make_shared<const Return>(
        Return{path.address, Preserved(path.registers), launch_frame, depth,
               Mix(outer != nullptr ? outer->hash : 0, path.address), path.entered});
    path.registers[kStackPointer].number -= kPushedByCall;
    path.address = target;
    return true;
  }

  bool Jump(Path& path, const Instruction& jump) {
    const bool leaves = jump.target < function_.begin || jump.target >= function_.end;
    const Callee callee = !leaves            ? Callee::kProgram
                          : jump.target != 0 ? classify_(jump.target)
                                             : Callee::kOpaque;
    if (callee == Callee::kProgram) {
      path.address = jump.target;
      return IsNew(path);
    }
    // A tail call.
    if (callee == Callee::kLastError) NoteCheck(path);
    path.registers = Preserved(path.registers);
    return Leave(path);
  }

  void Queue(Path path) {
    if (paths_.size() < kMostPaths) paths_.push_back(std::move(path));
  }

  bool FindFunction(uintptr_t address) {
    if (function_.begin <= address && address < function_.end) return true;
    function_ = {};
    if (!module_ || module_->CodeAt(address).empty()) module_ = Module::Containing(address);
    if (module_) function_ = FindFrameEntry(*module_, address).value_or(FrameEntry());
    return function_.end != 0;
  }

  // False where the path ends.
  bool Advance(Path& path) {
    if (++instructions_ > kMostInstructions || !FindFunction(path.address)) return false;
    const std::span<const uint8_t> code = module_->CodeAt(path.address);
    const Instruction instruction = NativeDecoder().Decode(code);
    Apply(path, NativeEffects(code));
    path.address += instruction.length;
    switch (instruction.kind) {
      case Instruction::kPlain:
        return true;
      case Instruction::kBranch:
        if (Path taken = path; Jump(taken, instruction)) Queue(std::move(taken));
        if (IsNew(path)) Queue(std::move(path));
        return false;
      case Instruction::kJump:
        return Jump(path, instruction);
      case Instruction::kCall:
        // One that ends its function does not return.
        return path.address < function_.end && Call(path, instruction.target);
      case Instruction::kReturn:
        return Leave(path);
      default:
        return false;
    }
  }

  const Snapshot& failure_;
  const std::span<const uintptr_t> launch_;
  const std::span<const uintptr_t> arguments_;
  const std::function<Callee(uintptr_t)>& classify_;

  std::deque<Path> paths_;
  std::set<uint64_t> seen_;
  size_t instructions_ = 0;
  std::optional<Module> module_;
  FrameEntry function_;
  bool reached_ = false;
  bool checked_anywhere_ = false;
  PointerFlow flow_;
};

}  // namespace

Snapshot::Snapshot(std::vector<Frame> callers, uintptr_t out)
    : frames(std::move(callers)), variable(out) {
  // Frames on another stack, as beneath a coroutine, do not adjoin.
  for (size_t i = 1; i < frames.size(); ++i) {
    const uintptr_t end = frames[i].stack - frames[0].stack;
    if (end > kMostStackBytes) break;
    while (stack.size() < end / 8) stack.push_back(WordAt(frames[0].stack + 8 * stack.size()));
  }
}

PointerFlow FollowPointer(const Snapshot& failure, std::span<const uintptr_t> launch,
                          std::span<const uintptr_t> arguments,
                          const std::function<Callee(uintptr_t)>& classify) {
  return Walk(failure, launch, arguments, classify).Run();
}

}  // namespace gpuguard::unwind

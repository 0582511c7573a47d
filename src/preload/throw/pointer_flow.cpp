#include "preload/throw/pointer_flow.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "preload/throw/decode.h"
#include "preload/throw/flow_state.h"
#include "preload/throw/frame_entry.h"
#include "preload/throw/module.h"

namespace gpuguard::unwind {
namespace {

constexpr size_t kMostInstructions = 200'000;
constexpr size_t kMostPaths = 4096;
// For calls that are not on the way to the launch. At -O0, a smart pointer's test is this deep.
constexpr int kDeepestCall = 7;
constexpr size_t kOffTheWay = SIZE_MAX;

// Where a function that has been entered goes back to.
struct Return {
  uintptr_t address;
  Registers registers;
  size_t launch_frame;  // The index of `address` among the launch's, or kOffTheWay.
  int depth;            // Of the calls off the way, with this one.
  uint64_t hash;        // Of all the return addresses.
  std::shared_ptr<const Return> outer;
};

struct Path : FlowState {
  uintptr_t address = 0;
  size_t frame = 0;  // Of the failure's.
  std::shared_ptr<const Return> entered;
  uint8_t round = 0;  // Of the last loop that it went round.
};

// The host's variables lie between a sanitizer's red zones, and its other threads may write them.
__attribute__((no_sanitize("address", "thread"))) uintptr_t WordAt(uintptr_t address) {
  return *reinterpret_cast<const volatile uintptr_t*>(address);
}

Source SourceOf(const Value& value) {
  if (value.kind == Value::kFailedPointer) return Source::kFailedPointer;
  if (value.kind == Value::kConstant) return Source::kConstant;
  return value.kind == Value::kKnown ? Source::kOther : Source::kUnknown;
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
    if (flow_.arguments.empty()) flow_.maybe_checked |= reads_error_;
    flow_.arguments.resize(arguments_.size(), Source::kUnknown);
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

  static uint64_t StateOf(const Path& path) {
    return Mix(Mix(Mix(path.Hash(), path.address), path.frame),
               path.entered ? path.entered->hash : 0);
  }

  bool IsNew(const Path& path) { return seen_.insert(Mix(StateOf(path), path.round)).second; }

  // A loop's body is walked twice more: as its second round, and as any later one.
  bool RepeatLoop(Path& path) {
    const auto [loop, fresh] = loops_.try_emplace(StateOf(path));
    if (!fresh && !loop->second) return false;
    if (fresh) {
      loop->second = std::make_unique<FlowState>(path);
    } else {
      path.Widen(*loop->second);
      loop->second.reset();
    }
    path.round = fresh ? 1 : 2;
    return true;
  }

  void NoteErrorRead(Path& path) { reads_error_ = path.checked = true; }

  // The registers after a call: only the callee-saved ones keep their values.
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
    flow_.maybe_checked |= path.in_doubt;
    flow_.escaped |= path.escaped;
    flow_.arguments.resize(arguments_.size(), Source::kConstant);
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Value value = path.Load({Value::kKnown, arguments_[i]}, failure_);
      // An address that the walk cannot work out is not that of a local variable.
      const bool is_local =
          (failure_.variable - failure_.frames[0].stack) / 8 < failure_.stack.size();
      const Source source =
          value.kind == Value::kLoaded && is_local ? Source::kOther : SourceOf(value);
      flow_.arguments[i] = std::max(flow_.arguments[i], source);
    }
  }

  // The index, in the launch's stack, of the call that this path has just passed.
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

  bool Call(Path& path, const Instruction& call, bool is_lost) {
    uintptr_t target = call.target;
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
      if (callee == Callee::kLastError) NoteErrorRead(path);
      // An unknown callee may test the pointer.
      path.checked |= is_lost;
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
      const bool back = !leaves && jump.target < path.address;
      path.address = jump.target;
      return back ? RepeatLoop(path) : IsNew(path);
    }
    // A tail call.
    if (callee == Callee::kLastError) NoteErrorRead(path);
    path.registers = Preserved(path.registers);
    return Leave(path);
  }

  void Queue(Path path) {
    if (paths_.size() < kMostPaths) paths_.push_back(std::move(path));
  }

  // For a jump through a table: any code that nothing falls into may be a case.
  void QueueCases(Path path) {
    bool falls_in = true;
    for (path.address = function_.begin; path.address < function_.end;) {
      if (!falls_in && IsNew(path)) Queue(path);
      const Instruction instruction = NativeDecoder().Decode(module_->CodeAt(path.address));
      if (instruction.kind == Instruction::kUnknown || ++instructions_ > kMostInstructions) return;
      falls_in = instruction.kind != Instruction::kJump && instruction.kind != Instruction::kReturn;
      path.address += instruction.length;
    }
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
    Instruction instruction = NativeDecoder().Decode(code);
    const uintptr_t computed = path.Apply(NativeEffects(code), failure_);
    flow_.maybe_checked |= path.surely_checked;
    const bool is_lost = instruction.target == 0 && instruction.slot == 0 && computed == 0;
    if (computed != 0 && !module_->CodeAt(computed).empty()) instruction.target = computed;
    path.address += instruction.length;
    switch (instruction.kind) {
      case Instruction::kPlain:
        return true;
      case Instruction::kBranch:
        if (Path taken = path; Jump(taken, instruction)) Queue(std::move(taken));
        if (IsNew(path)) Queue(std::move(path));
        return false;
      case Instruction::kJump:
        if (is_lost) QueueCases(path);
        return Jump(path, instruction);
      case Instruction::kCall:
        // A call that is its function's last instruction does not return.
        return path.address < function_.end && Call(path, instruction, is_lost);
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
  std::map<uint64_t, std::unique_ptr<FlowState>> loops_;  // As each was first repeated; then null.
  size_t instructions_ = 0;
  std::optional<Module> module_;
  FrameEntry function_;
  bool reads_error_ = false;
  PointerFlow flow_;
};

}  // namespace

Snapshot::Snapshot(std::vector<Frame> callers, uintptr_t out)
    : frames(std::move(callers)), variable(out), left(frames.empty() ? 0 : WordAt(out)) {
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

#include "preload/throw/flow_state.h"

#include <algorithm>

#include "base/readable.h"

namespace gpuguard::unwind {
namespace {

// An index that is not known is taken to stay within so many bytes.
constexpr uintptr_t kLargestArray = 4096;

// Any address may come, and another thread may unmap it meanwhile.
Value ReadNow(uintptr_t address) {
  Value value{Value::kKnown};
  return CopyIfReadable(&value.number, address, sizeof value.number) ? value : Value();
}

bool MayBePointer(const Value& value) { return value.kind >= Value::kMaybeFailedPointer; }

bool ArrayHoldsPointer(const std::map<uintptr_t, Value>& stored, uintptr_t start) {
  return std::any_of(stored.lower_bound(start),
                     stored.lower_bound(std::max(start, start + kLargestArray)),
                     [](const auto& word) { return MayBePointer(word.second); });
}

Value OperandOf(const Registers& registers, const Step& step) {
  const Value base = step.base == kNoRegister ? Value{Value::kConstant} : registers[step.base];
  const Value index = registers[step.index];
  if (MayBePointer(base) || MayBePointer(index)) return {std::max(base.kind, index.kind)};
  const uintptr_t start = base.number + step.offset;
  if (step.index == kNoRegister) return {base.kind, start};
  if (base.has_number() && index.has_number() && step.scale != 0) {
    return {Value::kKnown, start + index.number * step.scale};
  }
  if (!base.has_base() && !index.has_base()) return {};
  // Of base and index, the larger is taken to be the pointer.
  const uintptr_t other = index.has_base() ? index.number : 0;
  return {Value::kInArray, std::max(base.has_base() ? base.number : 0, other) + step.offset};
}

void WidenValue(Value& value, const Value& before) {
  if (value.has_number() && before.has_number() && value.number != before.number) {
    value = {Value::kInArray, std::min(value.number, before.number)};
  }
}

}  // namespace

uint64_t FlowState::Hash() const {
  constexpr uintptr_t kRedZone = 128;
  uint64_t hash = Mix(8, (checked ? 1 : 0) | (in_doubt ? 2 : 0) | (escaped ? 4 : 0));
  for (size_t i = 0; i < kRegisters; ++i) {
    if (MayBePointer(registers[i])) hash = Mix(hash, i + 1);
  }
  for (const auto& [address, value] : stored) {
    // What lies below the stack pointer is left over from a call.
    const uintptr_t below = registers[kStackPointer].number - address;
    if (MayBePointer(value) && (below <= kRedZone || below > kMostStackBytes)) {
      hash = Mix(hash, address);
    }
  }
  return hash;
}

Value FlowState::Load(Value address, const Snapshot& failure) const {
  if (!address.has_number()) {
    const bool maybe =
        escaped || (address.kind == Value::kInArray && ArrayHoldsPointer(stored, address.number));
    return {maybe ? Value::kMaybeFailedPointer : Value::kLoaded};
  }
  if (const auto word = stored.find(address.number); word != stored.end()) return word->second;
  const uintptr_t top = failure.frames[0].stack;
  // Beyond the top of the stack, later calls have left their own words.
  if (address.number % 8 != 0 || top - address.number - 1 < kMostStackBytes) return {};
  const uintptr_t place = (address.number - top) / 8;
  const bool in_snapshot = place < failure.stack.size();
  const Value now = !in_snapshot || escaped ? ReadNow(address.number) : Value();
  if (escaped && now.has_number() && now.number == failure.left) {
    return {Value::kMaybeFailedPointer};
  }
  return in_snapshot ? Value{Value::kKnown, failure.stack[place]} : now;
}

uintptr_t FlowState::Apply(const Effects& effects, const Snapshot& failure) {
  uint64_t lost = effects.changes | Bit(kScratch) | Bit(kNoRegister);
  uintptr_t target = 0;
  for (const Step& step : std::span(effects.steps).first(effects.count)) {
    const Value operand = OperandOf(registers, step);
    Value& value = registers[step.value];
    if (step.kind == Step::kTest) {
      checked |= MayBePointer(value);
      surely_checked |= value.kind == Value::kFailedPointer;
      in_doubt |= value.kind == Value::kLoaded;
    } else if (step.kind == Step::kGo) {
      target = value.has_number() ? value.number : 0;
    } else if (step.kind == Step::kStore) {
      if (operand.has_number()) stored[operand.number & ~uintptr_t{7}] = value;
      escaped |= MayBePointer(value) && !operand.has_number();
    } else if (step.value != kNoRegister) {
      value = step.kind == Step::kSet    ? operand
              : step.kind == Step::kLoad ? Load(operand, failure)
                                         : operand.LowerHalf();
      if (step.value != kScratch) lost &= ~Bit(step.value);
    }
  }
  for (; lost != 0; lost &= lost - 1) registers[__builtin_ctzll(lost)] = {};
  return target;
}

void FlowState::Widen(const FlowState& before) {
  for (size_t i = 0; i < kRegisters; ++i) {
    if (i != kStackPointer) WidenValue(registers[i], before.registers[i]);
  }
  for (auto& [address, value] : stored) {
    const auto old = before.stored.find(address);
    if (old != before.stored.end()) WidenValue(value, old->second);
  }
}

}  // namespace gpuguard::unwind

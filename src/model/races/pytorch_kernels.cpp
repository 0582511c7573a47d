// Where PyTorch's elementwise and reducing kernels keep their pointers. Their structs have unused
// parts, so no word counts for merely looking like an address. A struct that fails a check is
// taken for another version's, and is not read.

#include <algorithm>

#include "model/races/signature.h"

namespace gpuguard::races {
namespace {

// The output comes first, and then the inputs.
struct Operands {
  std::array<Address, 8> pointers{};
  size_t count = 0;
};

uint32_t IntegerAt(std::string_view bytes, size_t offset) {
  return WordIn(bytes.substr(offset, sizeof(uint32_t)));
}

Operands OperandArray(std::string_view array) {
  Operands operands;
  if (array.size() % sizeof(Address) != 0 || array.size() > sizeof operands.pointers) return {};
  for (; !array.empty(); array.remove_prefix(sizeof(Address))) {
    operands.pointers[operands.count++] = WordIn(array);
  }
  return operands;
}

// The closure holds an OffsetCalculator, the operands, and a few bytes of functor. The calculator
// is a count of dimensions, a divider for each, and each operand's strides.
Operands StridedOperands(std::string_view closure, uint32_t elements) {
  constexpr size_t kDimensions = 25;
  constexpr size_t kDividerBytes = 12;
  constexpr size_t kLargestFunctor = 32;
  for (size_t count = 1; count <= 4; ++count) {
    const size_t calculator = 4 + kDimensions * (kDividerBytes + 4 * count);
    const size_t array = (calculator + sizeof(Address) - 1) & -sizeof(Address);
    if (closure.size() - (array + count * sizeof(Address)) > kLargestFunctor) continue;
    const uint32_t dimensions = IntegerAt(closure, 0);
    if (dimensions > kDimensions) return {};
    uint64_t product = 1;
    for (size_t i = 0; i < dimensions; ++i) product *= IntegerAt(closure, 4 + i * kDividerBytes);
    if (product == elements) return OperandArray(closure.substr(array, count * sizeof(Address)));
  }
  return {};
}

// ReduceOp ends with the input, two outputs, three buffers, an index, two flags and the number of
// outputs.
Operands ReductionOperands(std::string_view op) {
  constexpr size_t kTail = 64;
  if (op.size() < kTail) return {};
  const std::string_view tail = op.substr(op.size() - kTail);
  const uint32_t outputs = IntegerAt(tail, 60);
  if ((IntegerAt(tail, 56) & 0xFEFE) != 0 || outputs < 1 || outputs > 2) return {};
  return {{WordIn(tail.substr(sizeof(Address))), WordIn(tail)}, 2};
}

}  // namespace

bool Signature::ReadPyTorch(const log::Event& launch, std::string_view arguments, Memory& memory,
                            Effects& effects) const {
  constexpr uint64_t kLargestElement = 16;
  const uint16_t argument = family_ == Family::kReduction ? 0 : family_ == Family::kStrided ? 1 : 2;
  if (argument >= layout_.size()) return false;
  const std::string_view bytes = arguments.substr(layout_[argument].offset, layout_[argument].size);
  const uint32_t elements = IntegerAt(arguments, 0);
  Operands operands;
  if (family_ == Family::kReduction) {
    operands = ReductionOperands(bytes);
  } else if (family_ != Family::kStrided) {
    operands = OperandArray(bytes);
  } else if (launch.vendor == Vendor::kCuda) {
    operands = StridedOperands(bytes, elements);
  }

  for (size_t i = 0; i < operands.count; ++i) {
    const Address address = operands.pointers[i];
    Block* block = memory.Find(address);
    if (block == nullptr) continue;
    effects.signals = effects.signals || block->on_host();
    Touch touch{block,
                address,
                1,
                block->end() - address,
                i == 0 ? log::Access::kWrite : log::Access::kRead,
                argument,
                true};
    if (family_ == Family::kVectorized) {
      // The name does not always give the size of an element.
      touch.reach = std::min(touch.reach, elements * kLargestElement);
      touch.sure = std::min<uint64_t>(touch.reach, elements);
    }
    // Every replay of a graph sets the generator's seed and offset so, on its own stream, though
    // the graph may have no use for them.
    if (sets_counter_ && elements == 1) touch.access = log::Access::kAtomic;
    effects.touches.push_back(touch);
  }
  // A reduction has buffers and a second output.
  return operands.count != 0 && family_ != Family::kReduction;
}

}  // namespace gpuguard::races

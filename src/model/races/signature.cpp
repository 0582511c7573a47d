#include "model/races/signature.h"

#include <algorithm>

#include "base/function_name.h"
#include "base/text.h"
#include "model/pointers.h"

namespace gpuguard::races {
namespace {

// Larger structs tend to have unused parts, with stale pointers in them.
constexpr size_t kLargestReadStruct = 64;
// A managed block up to this size may be a flag that the host polls.
constexpr uint64_t kLargestFlag = 64;

bool IsAmong(std::string_view type, std::string_view list) {
  return Contains(list, Cat(',', type, ','));
}

bool IsIntegerType(std::string_view type) {
  return IsAmong(type,
                 ",bool,char,signed char,unsigned char,short,unsigned short,int,unsigned int,long,"
                 "unsigned long,long long,unsigned long long,");
}

bool IsFloatType(std::string_view type) {
  return IsAmong(type, ",float,double,__half,_Float16,__nv_bfloat16,c10::Half,c10::BFloat16,");
}

bool Strip(std::string_view& type, std::string_view suffix) {
  const bool has = type.ends_with(suffix);
  if (has) type.remove_suffix(suffix.size());
  return has;
}

struct Pointee {
  std::string_view type;
  bool is_const = false;
  bool is_volatile = false;
};

Pointee PointeeOf(std::string_view type) {
  type = type.substr(0, type.find_last_of("*&"));
  const bool is_volatile = Strip(type, " volatile");
  const bool is_const = Strip(type, " const");
  return {type, is_const, is_volatile};
}

uint64_t Product(const std::array<uint32_t, 3>& size) {
  return uint64_t{size[0]} * size[1] * size[2];
}

// Whether the launch has a thread for each of so many, in as few blocks as will do.
bool HasThreadsFor(const log::Event& launch, uint64_t count) {
  const uint64_t block = Product(launch.block);
  const uint64_t threads = Product(launch.grid) * block;
  return count <= threads && threads - count < block && count != 0;
}

bool MayBeFlag(const Block* block) {
  return block != nullptr && (block->on_host() || (block->record.memory == log::Memory::kManaged &&
                                                   block->record.bytes <= kLargestFlag));
}

}  // namespace

Signature::Signature(const std::string& mangled, const std::vector<log::Parameter>& layout)
    : layout_(layout), collective_(IsCollective(mangled)), writes_unseen_(layout.empty()) {
  using enum log::Access;
  constexpr std::string_view kPyTorch = "_ZN2at6native";
  const bool of_pytorch = mangled.starts_with(kPyTorch);
  if (of_pytorch) {
    const std::string_view name = std::string_view(mangled).substr(kPyTorch.size());
    if (name.starts_with("29vectorized_elementwise_kernelI")) family_ = Family::kVectorized;
    if (name.starts_with("27unrolled_elementwise_kernelI")) family_ = Family::kUnrolled;
    if (name.starts_with("13reduce_kernelI")) family_ = Family::kReduction;
    if (name.starts_with("18elementwise_kernelI") && Contains(name, "gpu_kernel_impl")) {
      family_ = Family::kStrided;
    }
    sets_counter_ = Contains(name, "11FillFunctorIlE");
    dense_ =
        ContainsAny(name, {"layer_norm_", "LayerNormForward", "RowwiseMoments", "cunn_SoftMax"});
    if (family_ != Family::kOther) return;
  }

  has_constants_ = ContainsAny(mangled, {"IL", "EL"});
  const std::vector<TypedParameter> parameters = ParametersOf(mangled, layout);
  for (size_t i = 0; i < parameters.size(); ++i) AddParameter(parameters[i], i, of_pytorch);

  const auto type_of = [&](const Pointer& pointer) { return parameters[pointer.argument].type; };
  const auto is_index = [&](const Pointer& pointer) {
    const std::string type = type_of(pointer);
    return pointer.element > 1 && IsIntegerType(PointeeOf(type).type);
  };
  const bool has_indices = std::ranges::any_of(pointers_, is_index);
  const auto writable = std::ranges::count_if(pointers_, [](auto& p) { return p.access != kRead; });
  for (size_t i = 0; i < pointers_.size(); ++i) {
    Pointer& pointer = pointers_[i];
    const bool typed = parameters[pointer.argument].is_pointer;
    // A kernel is there to write something.
    if (pointer.access == kUnknown && typed && (dense_ || (writable == 1 && !writes_unseen_))) {
      pointer.access = kAtomic;
    }
    pointer.may_be_indexed = has_indices && !is_index(pointer);
    pointer.may_be_end =
        i != 0 && integers_.empty() && type_of(pointers_[i - 1]) == type_of(pointer);
  }
}

void Signature::AddParameter(const TypedParameter& parameter, uint16_t argument, bool of_pytorch) {
  using enum log::Access;
  const log::Parameter place = parameter.place;
  const std::string& type = parameter.type;
  if (parameter.is_pointer || (type.empty() && place.size == sizeof(Address))) {
    const Pointee pointee = PointeeOf(type);
    const bool is_table = pointee.type.ends_with('*');
    Pointer& pointer = pointers_.emplace_back(Pointer{argument, place.offset, kUnknown});
    if ((place.is_pointer & log::kWriteOnlyPointer) != 0) pointer.access = kWrite;
    if ((place.is_pointer & log::kReadOnlyPointer) != 0 || pointee.is_const || is_table) {
      pointer.access = kRead;
    }
    // Only these have a size that equals their alignment.
    if (IsIntegerType(pointee.type) || (parameter.alignment > 1 && !pointee.type.ends_with('3'))) {
      pointer.element = parameter.alignment;
    }
    writes_unseen_ = writes_unseen_ || is_table;
    // PyTorch's volatile buffers are for the blocks of one launch.
    signals_ = signals_ || (pointee.is_volatile && !of_pytorch) ||
               ContainsAny(pointee.type, {"atomic", "barrier", "semaphore"});
  } else if (IsIntegerType(type) || (type.empty() && place.size < sizeof(Address))) {
    integers_.push_back({place});
  } else if (!IsFloatType(type)) {
    has_structs_ = true;
    if (place.size < sizeof(Address)) return;
    writes_unseen_ = true;
    if (type.starts_with("at::cuda::detail::TensorInfo<")) {
      pointers_.push_back({argument, place.offset, Contains(type, " const,") ? kRead : kUnknown});
    } else if (place.size <= kLargestReadStruct && !of_pytorch) {
      small_structs_.push_back(place);
    }
  }
}

// A pointer says where an array starts, and not which part the kernel takes: another argument may
// be an offset. So only a launch that fits its array is sure to touch any particular byte.
void Signature::Measure(const log::Event& launch, const Pointer& pointer, Touch& touch) const {
  if (dense_) touch.sure = 1;
  if (pointer.element == 0 || has_structs_ || pointer.may_be_indexed) return;
  const Block& block = *touch.block;
  const uint64_t most = touch.reach / pointer.element;
  const uint64_t data = std::max(block.data_end(), touch.address + 1) - touch.address;
  const uint64_t least = (data + pointer.element - 1) / pointer.element;
  const auto fits = [&](uint64_t count) { return least <= count && count <= most; };

  uint64_t count = 0;
  size_t small = 0;     // Integers that could choose among a few parts.
  size_t sizeable = 0;  // Those that could be the offset or the length of a part.
  size_t large = 0;
  for (const Integer& integer : integers_) {
    if (fits(integer.value)) {
      count = count != 0 ? std::min(count, integer.value) : integer.value;
    } else {
      ++(integer.value > most ? large : integer.value > least / 16 ? sizeable : small);
    }
  }
  const uint64_t threads = Product(launch.grid) * Product(launch.block);
  const bool one_each = count != 0 ? HasThreadsFor(launch, count) : fits(threads);
  // The size of a small tensor is all but unknown, so any number would fit it.
  const bool sized = block.shape == Block::Shape::kPlain ||
                     (block.shape == Block::Shape::kTensor && least > most / 2);
  if (sized && (most == 1 || (sizeable == 0 && (one_each || (count != 0 && small == 0))))) {
    touch.sure = (most == 1 ? 1 : count != 0 ? count : threads) * pointer.element;
    // Many inputs that go into few outputs are the mark of atomics.
    if (touch.access == log::Access::kAtomic && most > 1 && large == 0) {
      touch.access = log::Access::kWrite;
    }
    return;
  }

  // It takes a piece of the block. With no number to go by, that starts at the pointer.
  if (integers_.empty() && !has_constants_) touch.sure = std::min(pointer.element, touch.reach);
  // A number that fits its threads is a length, unless it is the offset of a second piece. The
  // first piece would have shown that, but the second of two may well be launched first.
  const auto length = std::ranges::find_if(integers_, &Integer::counts_threads);
  if (length == integers_.end() ||
      (!launched_ && touch.address == block.record.address && most / length->value == 2)) {
    return;
  }
  const auto is_minor = [&](const Integer& other) {
    return &other == &*length || other.value <= length->value / 16;
  };
  if (std::ranges::all_of(integers_, is_minor)) touch.sure = std::min(pointer.element, touch.reach);
}

void Signature::ReadOther(const log::Event& launch, std::string_view arguments, Memory& memory,
                          Effects& effects) {
  const auto word_at = [arguments](size_t offset, size_t size = sizeof(Address)) {
    return WordIn(arguments.substr(offset, size));
  };
  bool hidden = false;  // An integer is really a pointer.
  for (Integer& integer : integers_) {
    integer.value = word_at(integer.place.offset, integer.place.size);
    integer.counts_threads = integer.counts_threads && HasThreadsFor(launch, integer.value);
    hidden = hidden || (integer.value >= kLowestAddress && memory.Find(integer.value) != nullptr);
  }
  effects.writes_unseen = effects.writes_unseen || writes_unseen_ || hidden;
  effects.signals = effects.signals || signals_;
  for (const log::Parameter& place : small_structs_) {
    for (size_t at = 0; at + sizeof(Address) <= place.size; at += sizeof(Address)) {
      effects.signals = effects.signals || MayBeFlag(memory.Find(word_at(place.offset + at)));
    }
  }

  Touch before;
  for (const Pointer& pointer : pointers_) {
    const Address address = word_at(pointer.offset);
    Block* block = memory.Find(address);
    const bool is_end = pointer.may_be_end && address - before.address - 1 < before.reach;
    before = {};
    if (block == nullptr || is_end) continue;
    effects.signals = effects.signals || MayBeFlag(block);
    Touch touch{block, address, 0, block->end() - address, pointer.access, pointer.argument};
    if (touch.access == log::Access::kAtomic && hidden) touch.access = log::Access::kUnknown;
    if (touch.access == log::Access::kUnknown && memory.IsFresh(*block)) {
      touch.access = log::Access::kAtomic;
    }
    if (touch.access == log::Access::kAtomic && pointers_.size() > 1) touch.adder = this;
    Measure(launch, pointer, touch);
    before = effects.touches.emplace_back(touch);
  }
  launched_ = true;
}

void Signature::Read(const log::Event& launch, std::string_view arguments, Memory& memory,
                     Effects& effects) {
  const bool whole = std::ranges::all_of(layout_, [&](const log::Parameter& place) {
    return size_t{place.offset} + place.size <= arguments.size();
  });
  if (whole && family_ == Family::kOther) return ReadOther(launch, arguments, memory, effects);
  if (!whole || !ReadPyTorch(launch, arguments, memory, effects)) effects.writes_unseen = true;
}

}  // namespace gpuguard::races

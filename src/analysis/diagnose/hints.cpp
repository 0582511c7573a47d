#include "analysis/diagnose/hints.h"

#include <algorithm>
#include <utility>

#include "analysis/diagnose/ranking.h"
#include "base/text.h"
#include "log/usage.h"
#include "model/libraries.h"

namespace gpuguard::diagnose {
namespace {

using enum log::HintKind;

// A signed 32-bit offset in bytes reaches no further.
constexpr uint64_t kReachOf32Bits = uint64_t{1} << 31;

log::Hint HintOf(log::HintKind kind, uint64_t value, const log::Freed* where = nullptr) {
  return {.value = value, .where = where != nullptr ? *where : log::Freed(), .kind = kind};
}

// What an argument's words point to.
struct Contents {
  size_t size = 0;
  size_t host_words = 0;
  size_t block_words = 0;
};

// Unused parts of a struct hold whatever was on the host's stack, and a large one has many. So a
// null or a host address needs some sign that the word is meant for the GPU's memory.
bool IsLeftover(const log::Hint& hint, const Contents& all, bool was_in_block, bool same_site) {
  constexpr size_t kLargeStruct = 128;
  if (hint.in_struct == 0 || hint.kind == kLargeBlock) return false;
  if (hint.before == log::Before::kSame) return true;
  if (hint.still_mapped != 0) return all.size > kLargeStruct;
  if (hint.kind != kHost && hint.kind != kNull) return false;
  if (all.size > kLargeStruct) {
    return !was_in_block || !same_site || all.host_words > (hint.kind == kHost ? 1 : 0);
  }
  if (hint.before == log::Before::kDifferent && !was_in_block) return true;
  return hint.offset != 0 && all.block_words == 0 && !(was_in_block && same_site);
}

// nvcc ends a __host__ __device__ lambda with a pointer to its copy on the host. PyTorch's functors
// hold numbers, and a float with the stale padding behind it often lies in its huge libraries.
bool IsHarmlessHostWord(const log::Hint& hint, const TypedParameter& parameter) {
  if (hint.kind != kHost || parameter.is_pointer) return false;
  return Contains(parameter.type, "at::native::") ||
         (hint.offset + sizeof(uint64_t) == parameter.place.size &&
          Contains(parameter.type, "{lambda"));
}

bool FollowsTensors(const log::Snapshot& log) {
  const auto usage = log::ReadUsage(log);
  return usage && usage->header.tensors == log::Tensors::kFollowed;
}

}  // namespace

Examiner::Examiner(const log::Snapshot& log, int status, const HostMemory& host)
    : log_(log),
      status_(status),
      host_(host),
      blocks_(log),
      tensors_(log, Blocks::Kind::kTensors),
      follows_tensors_(FollowsTensors(log)) {}

bool Examiner::IsHost(uint64_t address) const {
  const auto range = std::ranges::upper_bound(host_, address, {}, &HostMemory::value_type::second);
  return range != host_.end() && range->first <= address;
}

// Its kernels take nulls for masks, biases and the like.
bool Examiner::IsPyTorchs(log::Ref stack) {
  const auto [known, fresh] = is_pytorchs_.try_emplace(stack);
  if (fresh) {
    const std::vector<log::NativeFrame> frames = log_.heap.Native(stack).frames;
    known->second = !frames.empty() && IsPyTorchsKernelLibrary(frames[0]);
  }
  return known->second;
}

// For a word that no block held when it was launched.
std::optional<log::Hint> Examiner::Stray(const Word& word) const {
  const uint64_t value = word.value;
  const bool typed = word.parameter.is_pointer;
  if (value < kNearNull) return typed ? std::optional(HintOf(kNull, value)) : std::nullopt;
  // It may be the end of a range, or lie in a block that the log had no room for.
  if (blocks_.Holding(value - 1, word.launch.sequence) != nullptr ||
      log_.header.sections[log::kAllocations].dropped != 0) {
    return std::nullopt;
  }
  if (const log::Freed* freed = blocks_.LastFreed(value, word.launch.sequence)) {
    return HintOf(kFreed, value, freed);
  }
  if (IsHost(value)) return HintOf(kHost, value);
  return typed ? std::optional(HintOf(kUnknown, value)) : std::nullopt;
}

// Work that was queued before a tensor was freed may still use it, and so may a graph its pool.
std::optional<log::Hint> Examiner::FreedTensor(const Word& word) const {
  const uint64_t value = word.value;
  if (!follows_tensors_ || value < kLowestAddress) return std::nullopt;
  const log::Freed* segment = blocks_.Holding(value, word.fixed_at);
  if (segment == nullptr) segment = blocks_.LastFreed(value, word.fixed_at);
  if (segment == nullptr || segment->block.graph_pool != 0) return std::nullopt;
  if (const log::Freed* held = tensors_.Holding(value, word.fixed_at)) {
    const bool freed = held->sequence != 0 && held->sequence <= word.launch.sequence;
    return freed ? std::optional(HintOf(kFreedSinceCapture, value, held)) : std::nullopt;
  }
  const log::Freed* last = tensors_.LastFreed(value, word.fixed_at);
  if (last == nullptr || last->block.sequence < segment->block.sequence) return std::nullopt;
  // The log may have lost the one that held it then.
  const auto& sections = log_.header.sections;
  if (sections[log::kAllocations].dropped != 0 ||
      (last->kept != 0 && sections[log::kFreedTensors].dropped != 0)) {
    return std::nullopt;
  }
  const log::Freed* below = tensors_.Holding(value - 1, word.fixed_at);
  const bool ends_range =
      below != nullptr && below == tensors_.Holding(word.previous, word.fixed_at);
  return ends_range ? std::nullopt : std::optional(HintOf(kFreed, value, last));
}

std::vector<log::Hint> Examiner::HintsOf(const Word& word) const {
  std::vector<log::Hint> hints = BlockHintsOf(word);
  if (std::optional<log::Hint> freed = FreedTensor(word)) {
    freed->still_mapped = std::ranges::none_of(hints, [](const log::Hint& hint) {
      return hint.kind == kFreed || hint.kind == kFreedSinceCapture;
    });
    hints.insert(hints.begin(), *freed);
  }
  return hints;
}

std::vector<log::Hint> Examiner::BlockHintsOf(const Word& word) const {
  const uint64_t value = word.value;
  if (value < kLowestAddress && !word.parameter.is_pointer) return {};
  const log::Freed* where = blocks_.Holding(value, word.fixed_at);
  if (where != nullptr && where->sequence != 0 && where->sequence <= word.launch.sequence) {
    // A graph allocates its own memory anew, and virtual memory may be mapped again.
    if ((where->block.flags & log::kCaptured) != 0) return {};
    const bool is_back = where->block.memory == log::Memory::kPhysical &&
                         blocks_.Holding(value, word.launch.sequence) != nullptr;
    if (!is_back) return {HintOf(kFreedSinceCapture, value, where)};
    where = nullptr;
  }
  if (where == nullptr) where = blocks_.Holding(value, word.launch.sequence);
  if (where == nullptr) {
    const std::optional<log::Hint> stray = Stray(word);
    return stray ? std::vector{*stray} : std::vector<log::Hint>();
  }

  std::vector<log::Hint> hints;
  const std::optional<log::HintKind> access = AccessTo(where->block, word.launch, log_.header);
  if (const log::Freed* tensor =
          follows_tensors_ ? tensors_.Holding(value, word.fixed_at) : nullptr) {
    where = tensor;
  }
  const log::Allocation& block = where->block;
  if (access) hints.push_back(HintOf(*access, value, where));
  if (AlignmentOf(value) < word.parameter.alignment) {
    hints.push_back(HintOf(kMisalignedForType, value, where));
  } else if (AlignmentOf(value) < kWidestLoad && Fits(kMisalignedForVectors, status_)) {
    hints.push_back(HintOf(kMisalignedForVectors, value, where));
  }
  if (block.address + block.bytes - value > kReachOf32Bits && Fits(kLargeBlock, status_)) {
    hints.push_back(HintOf(kLargeBlock, value, where));
  }
  return hints;
}

void Examiner::Compare(std::vector<log::Hint>& hints, const Word& now, const Word& before) const {
  // Without a type, only its past tells a null pointer from a zero.
  if (now.value == 0 && hints.empty() && before.value >= kLowestAddress &&
      blocks_.Holding(before.value, before.fixed_at) != nullptr) {
    hints.push_back(HintOf(kNull, 0));
  }
  if (hints.empty()) return;
  const std::vector<log::Hint> earlier = HintsOf(before);
  for (log::Hint& hint : hints) {
    const bool same = std::ranges::count(earlier, hint.kind, &log::Hint::kind) != 0;
    hint.before = same ? log::Before::kSame : log::Before::kDifferent;
  }
}

const std::vector<TypedParameter>& Examiner::ParametersFor(log::Ref kernel, log::Ref layout) {
  const auto [known, fresh] = parameters_.try_emplace({kernel, layout});
  if (fresh) known->second = ParametersOf(kernel, layout, log_.heap);
  return known->second;
}

std::vector<log::Hint> Examiner::Tensors(const log::Event& launch, const log::Arguments& arguments,
                                         uint64_t fixed_at, const std::vector<log::Hint>& hints) {
  constexpr size_t kMost = 8;
  std::vector<log::Hint> found;
  if (!follows_tensors_) return found;
  const std::vector<TypedParameter>& parameters = ParametersFor(launch.kernel, arguments.layout);
  for (size_t index = 0; index < parameters.size(); ++index) {
    const std::string_view bytes = parameters[index].In(arguments.bytes).value_or("");
    for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
      const uint64_t value = WordIn(bytes.substr(at));
      const log::Freed* tensor = tensors_.Holding(value, fixed_at);
      const auto names_it = [&](const log::Hint& hint) {
        return hint.argument == index && hint.where.block.memory == log::Memory::kTensor &&
               hint.where.block.address == tensor->block.address;
      };
      if (tensor == nullptr || std::ranges::any_of(hints, names_it) ||
          std::ranges::any_of(found, names_it)) {
        continue;
      }
      log::Hint& named = found.emplace_back(HintOf(kTensor, value, tensor));
      named.argument = index;
      named.offset = at;
      named.in_struct = bytes.size() > sizeof(uint64_t) ? 1 : 0;
      // A free means nothing there.
      const log::Freed* segment = blocks_.Holding(value, fixed_at);
      if (segment != nullptr && segment->block.graph_pool != 0) {
        named.where = {tensor->block, 0, {}};
        named.where.block.graph_pool = 1;
      }
      if (found.size() == kMost) return found;
    }
  }
  return found;
}

std::vector<log::Hint> Examiner::Examine(const log::Event& launch, const log::Arguments& arguments,
                                         uint64_t fixed_at, const log::Event* finished) {
  const std::vector<TypedParameter>& parameters = ParametersFor(launch.kernel, arguments.layout);
  auto earlier = finished != nullptr ? log_.details.ArgumentsOf(*finished) : std::nullopt;
  if (earlier && earlier->layout != arguments.layout) earlier.reset();

  const bool same_site = earlier && finished->site == launch.site;
  std::vector<log::Hint> all;
  uint64_t previous = 0;
  for (size_t index = 0; index < parameters.size(); ++index) {
    const TypedParameter& parameter = parameters[index];
    const std::string_view bytes = parameter.In(arguments.bytes).value_or("");
    const auto bytes_before = earlier ? parameter.In(earlier->bytes) : std::nullopt;
    Contents contents{bytes.size()};
    for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
      const uint64_t value = WordIn(bytes.substr(at));
      if (blocks_.Holding(value, fixed_at) != nullptr) {
        ++contents.block_words;
      } else if (IsHost(value)) {
        ++contents.host_words;
      }
    }
    for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
      const Word word{WordIn(bytes.substr(at)), parameter, launch, fixed_at, previous};
      previous = word.value;
      std::vector<log::Hint> hints = HintsOf(word);
      bool was_in_block = false;
      if (bytes_before) {
        const Word before{WordIn(bytes_before->substr(at)), parameter, *finished,
                          finished->sequence};
        Compare(hints, word, before);
        was_in_block = blocks_.Holding(before.value, before.fixed_at) != nullptr;
      }
      for (log::Hint& hint : hints) {
        hint.argument = index;
        hint.offset = at;
        hint.in_struct = bytes.size() > sizeof(uint64_t) ? 1 : 0;
        if (!was_in_block && IsHarmlessHostWord(hint, parameter)) continue;
        if (!was_in_block && hint.kind == kNull && IsPyTorchs(launch.site.native)) continue;
        if (!IsLeftover(hint, contents, was_in_block, same_site)) all.push_back(hint);
      }
    }
  }
  return all;
}

}  // namespace gpuguard::diagnose

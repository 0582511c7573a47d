#include "analysis/diagnose/hints.h"

#include <algorithm>

#include "analysis/diagnose/ranking.h"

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
bool IsLitter(const log::Hint& hint, const Contents& all, bool was_in_block, bool same_site) {
  constexpr size_t kLargeStruct = 128;
  if (hint.in_struct == 0 || hint.kind == kLargeBlock) return false;
  if (hint.before == log::Before::kSame) return true;
  if (hint.kind != kHost && hint.kind != kNull) return false;
  if (all.size > kLargeStruct) {
    return !was_in_block || !same_site || all.host_words > (hint.kind == kHost ? 1 : 0);
  }
  if (hint.before == log::Before::kDifferent && !was_in_block) return true;
  return hint.offset != 0 && all.block_words == 0 && !(was_in_block && same_site);
}

}  // namespace

bool Examiner::IsHost(uint64_t address) const {
  const auto range = std::ranges::upper_bound(host_, address, {}, &HostMemory::value_type::second);
  return range != host_.end() && range->first <= address;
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

std::vector<log::Hint> Examiner::HintsOf(const Word& word) const {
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
  const log::Allocation& block = where->block;
  if (const auto kind = AccessTo(block, word.launch, log_.header))
    hints.push_back(HintOf(*kind, value, where));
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

std::vector<log::Hint> Examiner::Examine(const log::Event& launch, const log::Arguments& arguments,
                                         uint64_t fixed_at, const log::Event* finished) {
  const auto [known, fresh] = parameters_.try_emplace({launch.kernel, arguments.layout});
  if (fresh) known->second = ParametersOf(launch.kernel, arguments.layout, log_.heap);
  auto earlier = finished != nullptr ? log_.details.ArgumentsOf(*finished) : std::nullopt;
  if (earlier && earlier->layout != arguments.layout) earlier.reset();

  const bool same_site = earlier && finished->site == launch.site;
  std::vector<log::Hint> all;
  for (size_t index = 0; index < known->second.size(); ++index) {
    const TypedParameter& parameter = known->second[index];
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
      const Word word{WordIn(bytes.substr(at)), parameter, launch, fixed_at};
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
        if (!IsLitter(hint, contents, was_in_block, same_site)) all.push_back(hint);
      }
    }
  }
  return all;
}

}  // namespace gpuguard::diagnose

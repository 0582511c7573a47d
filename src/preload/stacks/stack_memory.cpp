#include "preload/stacks/stack_memory.h"

#include <algorithm>
#include <bit>

namespace gpuguard::stacks {
namespace {

// A thread that needs more starts again. Together they come to 6 MiB.
constexpr size_t kMostNodes = size_t{1} << 16;
constexpr size_t kMostWords = size_t{1} << 18;
constexpr size_t kMostRules = size_t{1} << 14;

constexpr size_t kMostFramesBeforeCaller = 8;
constexpr uintptr_t kSmallestPage = 4096;

}  // namespace

void StackMemory::Reset(size_t nodes) {
  nodes_.assign(nodes, {});
  words_.clear();
  used_ = 0;
  mask_ = nodes - 1;
  shift_ = std::countl_zero(mask_);
}

void StackMemory::Clear() {
  Reset(kFewestNodes);
  rules_.clear();
}

const FrameRule& StackMemory::RuleOf(uintptr_t return_address) {
  if (rules_.size() == kMostRules) rules_.clear();
  const auto [known, fresh] = rules_.try_emplace(return_address);
  if (fresh) known->second = RuleAt(return_address);
  return known->second;
}

// Follows the unwind tables for as long as they agree with `frames`, and notes each word read.
StackMemory::Walked StackMemory::Walk(const Origin& origin, std::span<const uintptr_t> frames,
                                      bool cut) {
  using enum FrameRule::Kind;
  walked_.clear();
  const auto note = [&](uintptr_t address) {
    const auto at = static_cast<int32_t>(address - origin.frame);
    if (address == 0 || origin.frame + at != address) return false;
    walked_.push_back({at, Read(address)});
    return true;
  };
  uintptr_t base = origin.base;
  uintptr_t frame_pointer_at = origin.frame;
  uintptr_t return_address_at = origin.frame + sizeof(uintptr_t);
  for (size_t matched = 0, skipped = 0;;) {
    if (!note(return_address_at)) return Walked::kPartly;
    const uintptr_t address = walked_.back().value;
    // A null return address is one way to end a stack. Else the unwinder failed, perhaps this once.
    if (matched == frames.size()) return address == 0 ? Walked::kWhole : Walked::kNot;
    if (address == frames[matched]) {
      ++matched;
    } else if (matched != 0 || ++skipped > kMostFramesBeforeCaller) {
      return Walked::kPartly;
    }
    const bool last = matched == frames.size();
    if (last && cut) return Walked::kWhole;

    const FrameRule& rule = RuleOf(address);
    if (rule.kind == kOutermost) return last ? Walked::kWhole : Walked::kPartly;
    // Past such a frame, as at the root of a coroutine, an unwinder guesses by the frame pointer.
    if (rule.kind == kUnknown) {
      return last && note(frame_pointer_at) ? Walked::kWhole : Walked::kPartly;
    }
    if (rule.kind == kByFramePointer) {
      if (!note(frame_pointer_at)) return Walked::kPartly;
      base = walked_.back().value;
    }
    base += rule.base;
    const uintptr_t next = base + rule.return_address_at;
    // The unwinder may have stopped because that cannot be read.
    if (last && next / kSmallestPage != return_address_at / kSmallestPage) return Walked::kPartly;
    return_address_at = next;
    if (rule.frame_pointer != FrameRule::FramePointer::kUntouched) {
      const bool saved = rule.frame_pointer == FrameRule::FramePointer::kSaved;
      frame_pointer_at = saved ? base + rule.frame_pointer_at : 0;
    }
  }
}

void StackMemory::Remember(const Origin& origin, std::span<const uintptr_t> frames, bool cut,
                           uint32_t value) {
  if (2 * used_ >= nodes_.size()) Reset(std::min(4 * nodes_.size(), kMostNodes));
  if (words_.size() + 2 * (frames.size() + kMostFramesBeforeCaller + 1) > kMostWords) {
    Reset(nodes_.size());
  }
  const Node* parent = nullptr;
  Node node;
  const size_t slot = &Descend(origin, parent, node.key) - nodes_.data();
  if (nodes_[slot].key.parent != 0) return;
  const Walked walked = Walk(origin, frames, cut);
  if (walked == Walked::kNot) return;

  std::span<const Word> words = walked_;
  if (parent != nullptr) {
    const auto parting = std::ranges::find(words, Word{node.key.at, node.key.value});
    if (parting == words.end()) return;
    words = {parting + 1, words.end()};
    node.outer = parent->outer_size != 0 ? parent->outer : parent->inner;
    const uint32_t first = node.outer;
    node.outer += parent->outer_size != 0 ? parent->outer_size : parent->inner_size;
    while (node.outer != first && !words.empty() && words_[node.outer - 1] == words.back()) {
      --node.outer;
      ++node.outer_size;
      words = words.first(words.size() - 1);
    }
  }
  node.inner = words_.size();
  node.inner_size = words.size();
  node.value = walked == Walked::kWhole ? value : 0;
  words_.insert(words_.end(), words.begin(), words.end());
  nodes_[slot] = node;
  ++used_;
}

}  // namespace gpuguard::stacks

#include "preload/stacks/stack_memory.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace gpuguard::stacks {
namespace {

constexpr size_t kFewestSlots = 16;
// A thread that needs more starts again. Together they come to 5 MiB.
constexpr size_t kMostSlots = size_t{1} << 16;
constexpr size_t kMostWords = size_t{1} << 18;

}  // namespace

void StackMemory::Rehash(size_t slots) {
  const std::vector<Node> old = std::exchange(nodes_, std::vector<Node>(slots));
  mask_ = slots - 1;
  shift_ = std::countl_zero(mask_);
  for (const Node& node : old) {
    if (node.key.parent != 0) nodes_[&Find(node.key) - nodes_.data()] = node;
  }
}

void StackMemory::Clear() {
  std::ranges::fill(nodes_, Node());
  words_.clear();
  used_ = 0;
  Rehash(kFewestSlots);
}

void StackMemory::Remember(const Origin& origin, std::span<const uintptr_t> frames, bool cut,
                           uint32_t value) {
  std::vector<StackWord> read;
  std::vector<uintptr_t> again(frames.size() + (cut ? 0 : 1));
  again.resize(Walk(origin, again, &read));
  if (!std::ranges::equal(again, frames)) return;
  std::vector<Word> walked;
  for (const auto& [address, word] : read) {
    const auto at = static_cast<intptr_t>(address - origin.frame);
    if (!std::in_range<int32_t>(at)) return;
    walked.push_back({static_cast<int32_t>(at), word});
  }

  if (2 * used_ >= kMostSlots || words_.size() + walked.size() >= kMostWords) Clear();
  if (2 * used_ >= nodes_.size()) Rehash(2 * nodes_.size());
  const Node* parent = nullptr;
  Node node;
  const size_t slot = &Descend(origin, parent, node.key) - nodes_.data();
  if (nodes_[slot].key.parent != 0) return;

  std::span<const Word> words = walked;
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
  // Padding, so that `inner` is unique and not 0 even if the run is empty.
  words_.emplace_back();
  node.inner = words_.size();
  node.inner_size = words.size();
  node.value = value;
  words_.insert(words_.end(), words.begin(), words.end());
  nodes_[slot] = node;
  ++used_;
}

}  // namespace gpuguard::stacks

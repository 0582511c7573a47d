#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "preload/stacks/walk.h"

namespace gpuguard::stacks {

// A cache from one thread's native stacks to numbers, which finds a stack without unwinding it. It
// keeps the words that Walk read: the return addresses, and the saved pointers that it went by.
// Each word's address follows from the words before it, so if they all match, in order, the stack
// is the same, and nothing was read that Walk would not read. Stacks that start alike share a path
// in a radix tree. It must be cleared when UnloadCount changes.
class StackMemory {
 public:
  StackMemory() { Clear(); }

  // What Remember was told of the present stack, or 0.
  uint32_t Recall(const Origin& origin) const {
    const Node* parent = nullptr;
    Key key;
    return Descend(origin, parent, key).value;
  }
  // `frames` are a full unwind from `origin.caller` on, which went on past them if `cut`. A stack
  // that Walk cannot unwind is never recalled.
  void Remember(const Origin& origin, std::span<const uintptr_t> frames, bool cut, uint32_t value);
  void Clear();

 private:
  static constexpr uint32_t kRoot = UINT32_MAX;

  struct [[gnu::packed]] Word {
    int32_t at;  // From the origin's frame.
    uintptr_t value;

    bool operator==(const Word&) const = default;
  };
  // The first word in which a stack differs from its parent's.
  struct Key {
    uint32_t parent = 0;  // The parent's `inner`; 0 in an empty slot.
    int32_t at = 0;
    uintptr_t value = 0;

    bool operator==(const Key&) const = default;
  };
  // The words after its key's are two runs in `words_`. The inner run is its own, and starts at an
  // index that no other node's does; the outer run is shared with its parent.
  struct alignas(32) Node {
    Key key;
    uint32_t inner = 0;
    uint32_t outer = 0;
    uint16_t inner_size = 0;
    uint16_t outer_size = 0;
    uint32_t value = 0;
  };

  static uintptr_t Read(uintptr_t address) { return *reinterpret_cast<const uintptr_t*>(address); }

  const Node& Find(const Key& key) const {
    const uint64_t mixed = key.value + (uint64_t{key.parent} << 40) + uint64_t{0x10001} * key.at;
    size_t slot = mixed * 0x9e3779b97f4a7c15 >> shift_;
    while (nodes_[slot].key != key && nodes_[slot].key.parent != 0) slot = (slot + 1) & mask_;
    return nodes_[slot];
  }

  [[gnu::always_inline]] const Word* FirstToDiffer(uintptr_t frame, uint32_t first,
                                                   size_t size) const {
    const Word* word = words_.data() + first;
#pragma GCC unroll 8
    for (const Word* end = word + size; word != end; ++word) {
      if (Read(frame + word->at) != word->value) [[unlikely]] {
        return word;
      }
    }
    return nullptr;
  }

  // The present stack's node, or the empty slot for it.
  [[gnu::always_inline]] const Node& Descend(const Origin& origin, const Node*& parent,
                                             Key& key) const {
    key = {kRoot, 0, origin.frame};
    while (true) {
      const Node& node = Find(key);
      const Word* other = FirstToDiffer(origin.frame, node.inner, node.inner_size);
      if (other == nullptr) other = FirstToDiffer(origin.frame, node.outer, node.outer_size);
      if (other == nullptr) return node;
      parent = &node;
      key = {node.inner, other->at, Read(origin.frame + other->at)};
    }
  }

  void Rehash(size_t slots);

  std::vector<Node> nodes_;
  std::vector<Word> words_;
  int shift_ = 0;
  size_t mask_ = 0;
  size_t used_ = 0;
};

}  // namespace gpuguard::stacks

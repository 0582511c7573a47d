#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "preload/stacks/frame_rule.h"

namespace gpuguard::stacks {

// The frame of a function that is still running.
struct Origin {
  uintptr_t frame = 0;   // Its __builtin_frame_address(0).
  uintptr_t base = 0;    // Its __builtin_dwarf_cfa().
  uintptr_t caller = 0;  // The return address with which the stack of interest starts.
};

// One thread's native stacks, each known again by the words that an unwinder would read: the return
// addresses, and the saved frame pointers that it would go by. Each word's place follows from those
// before it, so comparing them in order proves the stack, and reads nothing that an unwinder would
// not. Stacks that start alike form a tree. It must be cleared when code is unloaded.
class StackMemory {
 public:
  StackMemory() { Reset(kFewestNodes); }

  // What Remember was told of the present stack, or 0.
  uint32_t Recall(const Origin& origin) const {
    const Node* parent = nullptr;
    Key key;
    return Descend(origin, parent, key).value;
  }
  // `frames` are a full unwind from `origin.caller` on, which went on past them if `cut`. A stack
  // that the unwind tables alone do not explain is never recalled.
  void Remember(const Origin& origin, std::span<const uintptr_t> frames, bool cut, uint32_t value);
  void Clear();

 private:
  static constexpr size_t kFewestNodes = 64;
  static constexpr uint32_t kRoot = UINT32_MAX;

  struct [[gnu::packed]] Word {
    int32_t at;  // From the origin's frame.
    uintptr_t value;

    bool operator==(const Word&) const = default;
  };
  // The word at which a stack left its parent's.
  struct Key {
    uint32_t parent = 0;  // From 1; 0 in an empty slot.
    int32_t at = 0;
    uintptr_t value = 0;

    bool operator==(const Key&) const = default;
  };
  // The words that follow its key's lie in two runs; the second is mostly shared with others.
  struct alignas(32) Node {
    Key key;
    uint32_t inner = 0;
    uint32_t outer = 0;
    uint16_t inner_size = 0;
    uint16_t outer_size = 0;
    uint32_t value = 0;
  };
  enum class Walked { kWhole, kPartly, kNot };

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
      key = {static_cast<uint32_t>(parent - nodes_.data()) + 1, other->at,
             Read(origin.frame + other->at)};
    }
  }

  void Reset(size_t nodes);
  const FrameRule& RuleOf(uintptr_t return_address);
  Walked Walk(const Origin& origin, std::span<const uintptr_t> frames, bool cut);

  std::vector<Node> nodes_;
  std::vector<Word> words_;
  int shift_ = 0;
  size_t mask_ = 0;
  size_t used_ = 0;
  std::unordered_map<uintptr_t, FrameRule> rules_;
  std::vector<Word> walked_;
};

}  // namespace gpuguard::stacks

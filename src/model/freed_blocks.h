#pragma once

#include <map>
#include <span>

#include "log/writer.h"
#include "model/call.h"

namespace gpuguard {

// The blocks and the tensors that were freed most recently, and those that a graph still points
// into. They are kept in the log. Not thread-safe.
class FreedBlocks {
 public:
  explicit FreedBlocks(log::Writer& writer)
      : blocks_(writer, log::kFreed), tensors_(writer, log::kFreedTensors) {}

  void Add(const log::Allocation& block, const log::Event& freed_by);
  void AddTensor(log::Freed tensor);
  // Each call counts.
  void Watch(Address address);
  void Unwatch(Address address);

 private:
  struct Ring {
    Ring(log::Writer& writer, log::SectionId id)
        : slots(writer.Table<log::Freed>(id)), section(writer.header().sections[id]) {}

    void Advance() { next = next + 1 < slots.size() ? next + 1 : 0; }

    std::span<log::Freed> slots;
    log::Section& section;
    size_t next = 0;
  };
  struct Watchers {
    uint32_t count = 0;
    bool has_tensor = false;  // The one that they meant has been freed, and is kept.
  };

  bool IsWatched(const log::Allocation& block) const;
  void Put(Ring& ring, log::Freed freed);

  Ring blocks_;
  Ring tensors_;
  std::map<Address, Watchers> watched_;
};

}  // namespace gpuguard

#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "log/violation.h"
#include "model/races/order.h"

namespace gpuguard::races {

class Signature;
struct Block;

// What one piece of work does with one pointer.
struct Touch {
  Block* block = nullptr;  // Valid until the next allocation or free.
  Address address = 0;
  uint64_t sure = 0;   // It touches every one of these bytes.
  uint64_t reach = 0;  // It touches at least one of these, and no other.
  // kAtomic is a write that may be atomic; kUnknown may be any of the three.
  log::Access access = log::Access::kUnknown;
  uint16_t argument = 0;
  bool stated = false;  // The call itself says all this.
  // Set where it may be adding its inputs up, which its other launches may then do atomically too.
  const Signature* adder = nullptr;
};

// A call, or a node of the graph that it launched.
struct Work {
  log::Event event;  // For a node, as log::Violation has it.
  struct {
    log::Site site;
    uint16_t flags = 0;
  } replay;
  Mark mark;
};

struct Use {
  Touch touch;
  Work work;
};

struct Race {
  log::ViolationKind kind = log::ViolationKind::kMissingWait;
  Use earlier;
  Use later;
  log::Freed block;           // Of the earlier use.
  log::Allocation heir = {};  // Of the later one, if that is another.
};

struct Block {
  enum class Shape : uint8_t {
    kPlain,
    kTensor,   // A framework's, inside a segment. Its size is rounded up.
    kSegment,  // It holds tensors, so it has no uses of its own.
    kMapping,  // An array may go on in the next one.
  };

  Address end() const { return record.address + record.bytes; }
  // Where the program's data ends at the earliest.
  Address data_end() const;
  bool on_host() const { return record.memory == log::Memory::kPinned; }

  log::Allocation record;
  Shape shape = Shape::kPlain;
  uint64_t era = 0;     // In which it was made; 0 if others than the GPU can write it.
  uint32_t writes = 0;  // Uses that were not known to be reads.
  bool used = false;
  std::optional<Lane> filled_on;  // Where its first use ran, unless that was a read.
  std::vector<Use> uses;          // Those that may be unfinished, oldest first.
};

// Whether the two certainly touch one byte, and one of them certainly writes it.
bool Conflict(const Touch& a, const Touch& b);

// The live blocks and their unfinished uses, and the uses that freed tensors have left behind.
class Memory {
 public:
  explicit Memory(Order& order) : order_(order) {}

  // The tensor that `address` lies in, or else the vendor's block, or null.
  Block* Find(Address address);
  // Whether it is certain that nothing has written the block yet.
  bool IsFresh(const Block& block) const { return block.era == era_ && block.writes == 0; }
  // Work has run that may have written any block.
  void NoteUnseenWrites() { ++era_; }

  Block& Allocate(const log::Allocation& record, Block::Shape shape);
  // Forgets whatever overlaps the range.
  void Free(Address address, uint64_t bytes);
  void FreeDevice(int device);
  void AllocateTensor(const log::Allocation& record);
  // `freed` says where; of its block, only the address is read.
  void FreeTensor(log::Freed freed);
  void ForgetTensors();

  // Remembers the touch. A race is given once: the later work is then taken to have waited.
  void Apply(const Touch& touch, const Work& work, std::vector<Race>& races);

 private:
  // A part of a freed tensor that has not been used again.
  struct Remains {
    Address end() const { return until; }

    Address until = 0;
    log::Freed tensor;
    std::optional<Lane> filled_on;
    std::vector<Use> uses;
  };

  bool IsOnlyWrite(const Use& earlier, const Touch& later) const;
  void Inherit(const Use& first, std::vector<Race>& races);
  void Remember(const Use& use);
  void DropRemains(Address begin, Address end);

  Order& order_;
  std::map<Address, Block> blocks_;
  std::map<Address, Block> tensors_;
  std::map<Address, Remains> remains_;
  size_t sweep_at_ = 0;
  uint64_t era_ = 1;
};

}  // namespace gpuguard::races

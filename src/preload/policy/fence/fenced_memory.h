#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/check_settings.h"
#include "preload/policy/fence/descriptor_server.h"
#include "preload/record/fence_api.h"
#include "preload/record/fence_request.h"

namespace gpuguard::preload {

// Blocks that end where their mapping does. Each has addresses of its own, which stay unmapped for
// a while after it is freed:
//
//   | a page, unmapped | mapping: unused, the block, slack | as much again, unmapped |
//
// No lock is held across a call of the driver's.
class FencedMemory {
 public:
  struct Block {
    Address address = 0;
    uint64_t bytes = 0;
    Address mapping = 0;
    uint64_t mapped = 0;
    uint64_t page = 0;
    FenceApi::Physical physical = 0;
    int device = -1;
    // A plain block of one byte, which is freed in this one's place. The driver then waits, fails
    // and minds captures just as it would have for this one. It is 0 unless the program has the
    // block.
    Address token = 0;
    bool in_ledger = false;
    bool imported = false;
    std::optional<DescriptorServer::Offer> offer{};

    uint64_t slack() const { return mapping + mapped - address - bytes; }
  };
  // What another process needs to map a block.
  struct Ticket {
    DescriptorServer::Offer offer;
    uint64_t bytes = 0;
    uint64_t mapped = 0;
    uint64_t offset = 0;
  };

  // The addresses of the last `quarantined` blocks to be freed are not used again.
  FencedMemory(const FenceRules& rules, size_t quarantined)
      : rules_(rules), most_quarantined_(quarantined) {}

  // Comes before the first block.
  void Use(const FenceApi& api) { api_ = &api; }
  const FenceApi* api() const { return api_; }

  // Each of these two is followed by SetToken, or by Release.
  std::optional<Block> Map(FenceRequest& request);
  std::optional<Block> Import(const Ticket& ticket);
  void SetToken(Address block, Address token);
  void SetInLedger(Address block, bool in_ledger);

  // The program's block that holds `address`.
  std::optional<Block> Find(Address address);
  std::vector<Block> All();
  std::optional<Ticket> Export(const Block& block);
  // Lets `device` use every block, now and later, as far as the hardware allows.
  void AddDevice(int device);
  // Of the device's memory, beyond what the program has asked for.
  uint64_t ExtraBytes(int device);

  // For a block that no work can use any more.
  void Release(Address block);
  // For one that the work which is now in `stream` still can.
  void ReleaseAfter(Address block, Address stream);
  // Gives the memory that was kept for reuse back to the driver. False if there was none.
  bool DropSpares();

 private:
  struct Device {
    FenceApi::Device facts;
    uint64_t page = 0;
    uint64_t limit = 0;
    uint64_t unused = 0;  // In the mappings of live blocks.
    uint64_t spare = 0;
    std::multimap<uint64_t, FenceApi::Physical> spares{};  // By size.
  };
  using Flag = std::shared_ptr<std::atomic<bool>>;

  Device* DeviceNumbered(int number);
  bool TakeRoom(Device& device, Block& block);
  void GiveRoomBack(const Block& block, bool reusable);
  std::optional<Block> Place(Block block, uint64_t offset);
  void Quarantine(const Block& block);
  void ReleaseFinished();

  const FenceRules& rules_;
  const size_t most_quarantined_;
  std::atomic<const FenceApi*> api_ = nullptr;
  std::atomic<uint64_t> granted_ = 0;  // The bits of `users_` for which AddDevice has finished.
  DescriptorServer server_;

  std::mutex mutex_;
  std::map<Address, Block> blocks_;
  std::map<int, std::optional<Device>> devices_;
  uint64_t users_ = 0;  // A bit for each device that the process has used.
  std::vector<std::pair<Address, Flag>> awaiting_streams_;
  std::deque<std::pair<Address, uint64_t>> quarantine_;  // Reservations, the oldest first.
  uint64_t quarantined_bytes_ = 0;
};

}  // namespace gpuguard::preload

#include "preload/policy/fence/fenced_memory.h"

#include <algorithm>

namespace gpuguard::preload {
namespace {

// What cudaMalloc gives in practice, and what textures need.
constexpr uint64_t kBlockAlignment = 512;
// The diagnosis counts on a fence of at least this size.
constexpr uint64_t kSmallestFence = uint64_t{2} << 20;
constexpr uint64_t kMostSpareBytes = uint64_t{512} << 20;
constexpr uint64_t kMostQuarantinedBytes = uint64_t{256} << 30;
constexpr int kMostFencedDevices = 64;

uint64_t RoundedUp(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

uint64_t ReservedFor(const FencedMemory::Block& block) { return block.page + 2 * block.mapped; }

}  // namespace

// Null if it cannot have fences. An entry is never erased.
FencedMemory::Device* FencedMemory::DeviceNumbered(int number) {
  if (number < 0 || number >= kMostFencedDevices) return nullptr;
  std::unique_lock lock(mutex_);
  auto known = devices_.find(number);
  if (known == devices_.end()) {
    lock.unlock();
    std::optional<Device> device;
    if (const auto facts = api()->Describe(number)) {
      device = {*facts, std::max(facts->granularity, kSmallestFence),
                rules_.extra.value_or(facts->total_bytes / 4)};
    }
    lock.lock();
    known = devices_.try_emplace(number, std::move(device)).first;
  }
  std::optional<Device>& device = known->second;
  return device ? &*device : nullptr;
}

// False if the block would pass the limit. It gets a spare, if one fits.
bool FencedMemory::TakeRoom(Device& device, Block& block) {
  std::unique_lock lock(mutex_);
  if (block.mapped - block.bytes > device.limit - device.unused) return false;
  device.unused += block.mapped - block.bytes;
  if (const auto spare = device.spares.extract(block.mapped)) {
    block.physical = spare.mapped();
    device.spare -= block.mapped;
  }
  const bool crowded = device.spare > device.limit - device.unused;
  lock.unlock();
  if (crowded) DropSpares();
  return true;
}

// Its physical memory becomes a spare, or is released.
void FencedMemory::GiveRoomBack(const Block& block, bool reusable) {
  if (Device* device = block.imported ? nullptr : DeviceNumbered(block.device)) {
    std::unique_lock lock(mutex_);
    device->unused -= block.mapped - block.bytes;
    const uint64_t room = std::min(kMostSpareBytes, device->limit - device->unused);
    if (reusable && block.mapped <= room) {
      // Old sizes make way for those that are now in use.
      std::multimap<uint64_t, FenceApi::Physical> old;
      if (device->spare + block.mapped > room) {
        old.swap(device->spares);
        device->spare = 0;
      }
      device->spares.emplace(block.mapped, block.physical);
      device->spare += block.mapped;
      lock.unlock();
      for (const auto& [bytes, physical] : old) api()->Release(physical);
      return;
    }
  }
  if (block.physical != 0) api()->Release(block.physical);
}

bool FencedMemory::DropSpares() {
  std::multimap<uint64_t, FenceApi::Physical> spares;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [number, device] : devices_) {
      if (!device) continue;
      spares.merge(device->spares);
      device->spare = 0;
    }
  }
  for (const auto& [bytes, physical] : spares) api()->Release(physical);
  return !spares.empty();
}

// Gives the block its addresses, or else gives its room back.
std::optional<FencedMemory::Block> FencedMemory::Place(Block block, uint64_t offset) {
  const Address reservation = block.physical != 0 ? api()->Reserve(ReservedFor(block)) : 0;
  block.mapping = reservation + block.page;
  block.address = block.mapping + offset;
  if (reservation == 0 || !api()->Map(block.mapping, block.mapped, block.physical)) {
    if (reservation != 0) api()->Unreserve(reservation, ReservedFor(block));
    GiveRoomBack(block, false);
    return std::nullopt;
  }
  std::unique_lock lock(mutex_);
  blocks_[block.address] = block;
  const uint64_t peers = users_ & ~(uint64_t{1} << block.device);
  lock.unlock();
  if (!api()->Grant(block.mapping, block.mapped, block.device)) {
    Release(block.address);
    return std::nullopt;
  }
  for (int peer = 0; peer < kMostFencedDevices; ++peer) {
    if ((peers >> peer & 1) != 0) api()->Grant(block.mapping, block.mapped, peer);
  }
  return block;
}

std::optional<FencedMemory::Block> FencedMemory::Map(FenceRequest& request) {
  ReleaseFinished();
  const int number = request.device >= 0 ? request.device : api()->CurrentDevice();
  Device* device = DeviceNumbered(number);
  if (device == nullptr || request.bytes > device->facts.total_bytes) return std::nullopt;
  const uint64_t to_fence = RoundedUp(request.bytes + rules_.slack, kBlockAlignment);
  Block block{.bytes = request.bytes,
              .mapped = RoundedUp(to_fence, device->page),
              .page = device->page,
              .device = number};
  if (!TakeRoom(*device, block)) {
    request.outcome = FenceOutcome::kOverLimit;
    return std::nullopt;
  }
  if (block.physical == 0) block.physical = api()->Create(device->facts, block.mapped);
  if (block.physical == 0 && DropSpares()) {
    block.physical = api()->Create(device->facts, block.mapped);
  }
  return Place(block, block.mapped - to_fence);
}

std::optional<FencedMemory::Block> FencedMemory::Import(const Ticket& ticket) {
  const int number = api()->CurrentDevice();
  const Device* device = DeviceNumbered(number);
  if (device == nullptr) return std::nullopt;
  const Descriptor descriptor = DescriptorServer::Fetch(ticket.offer);
  if (!descriptor) return std::nullopt;
  return Place({.bytes = ticket.bytes,
                .mapped = ticket.mapped,
                .page = device->page,
                .physical = api()->Import(descriptor.get()),
                .device = number,
                .imported = true},
               ticket.offset);
}

std::optional<FencedMemory::Ticket> FencedMemory::Export(const Block& block) {
  auto offer = block.offer ? block.offer : server_.Add(api()->Export(block.physical));
  if (!offer) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto known = blocks_.find(block.address);
  if (known == blocks_.end()) return std::nullopt;
  // Another thread may have been quicker.
  if (const auto& first = known->second.offer; first && first->secret != offer->secret) {
    server_.Withdraw(*offer);
    offer = first;
  }
  known->second.offer = offer;
  return Ticket{*offer, block.bytes, block.mapped, block.address - block.mapping};
}

void FencedMemory::SetToken(Address block, Address token) {
  const std::lock_guard lock(mutex_);
  if (const auto known = blocks_.find(block); known != blocks_.end()) known->second.token = token;
}

void FencedMemory::SetInLedger(Address block, bool in_ledger) {
  const std::lock_guard lock(mutex_);
  const auto known = blocks_.find(block);
  if (known != blocks_.end()) known->second.in_ledger = in_ledger;
}

std::optional<FencedMemory::Block> FencedMemory::Find(Address address) {
  const std::lock_guard lock(mutex_);
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return std::nullopt;
  const Block& block = std::prev(after)->second;
  const bool holds = address - block.address < block.bytes && block.token != 0;
  return holds ? std::optional(block) : std::nullopt;
}

std::vector<FencedMemory::Block> FencedMemory::All() {
  std::vector<Block> all;
  const std::lock_guard lock(mutex_);
  all.reserve(blocks_.size());
  for (const auto& [address, block] : blocks_) all.push_back(block);
  return all;
}

// Mappings ignore cudaDeviceEnablePeerAccess, and without access even a plain copy between two
// GPUs can fail.
void FencedMemory::AddDevice(int device) {
  if (device < 0 || device >= kMostFencedDevices || (granted_ >> device & 1) != 0) return;
  {
    const std::lock_guard lock(mutex_);
    users_ |= uint64_t{1} << device;
  }
  for (const Block& block : All()) {
    if (block.device != device) api()->Grant(block.mapping, block.mapped, device);
  }
  granted_ |= uint64_t{1} << device;
}

uint64_t FencedMemory::ExtraBytes(int device) {
  const std::lock_guard lock(mutex_);
  const auto known = devices_.find(device);
  return known != devices_.end() && known->second ? known->second->unused : 0;
}

void FencedMemory::Quarantine(const Block& block) {
  std::unique_lock lock(mutex_);
  quarantine_.emplace_back(block.mapping - block.page, ReservedFor(block));
  quarantined_bytes_ += ReservedFor(block);
  while (quarantine_.size() > most_quarantined_ || quarantined_bytes_ > kMostQuarantinedBytes) {
    const auto [address, bytes] = quarantine_.front();
    quarantine_.pop_front();
    quarantined_bytes_ -= bytes;
    lock.unlock();
    api()->Unreserve(address, bytes);
    lock.lock();
  }
}

void FencedMemory::Release(Address block) {
  std::unique_lock lock(mutex_);
  const auto entry = blocks_.extract(block);
  lock.unlock();
  if (!entry) return;
  const Block& gone = entry.mapped();
  if (gone.offer) server_.Withdraw(*gone.offer);
  const bool unmapped = api()->Unmap(gone.mapping, gone.mapped);
  if (unmapped) Quarantine(gone);
  // Another process may still have an exported block mapped.
  GiveRoomBack(gone, unmapped && !gone.offer);
}

// A host function must not call the driver, so a later allocation does the rest.
void FencedMemory::ReleaseAfter(Address block, Address stream) {
  SetToken(block, 0);
  SetInLedger(block, false);
  const auto raise = [](void* data) {
    const std::unique_ptr<Flag> flag(static_cast<Flag*>(data));
    **flag = true;
  };
  const Flag reached = std::make_shared<std::atomic<bool>>(false);
  auto* data = new Flag(reached);
  if (!api()->RunOnHost(stream, raise, data)) {
    delete data;
    return;
  }
  const std::lock_guard lock(mutex_);
  awaiting_streams_.emplace_back(block, reached);
}

void FencedMemory::ReleaseFinished() {
  std::vector<Address> finished;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(awaiting_streams_, [&finished](const auto& waiting) {
      if (!*waiting.second) return false;
      finished.push_back(waiting.first);
      return true;
    });
  }
  for (const Address block : finished) Release(block);
}

}  // namespace gpuguard::preload

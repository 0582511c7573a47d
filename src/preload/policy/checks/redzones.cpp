#include "preload/policy/checks/redzones.h"

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "model/parameters.h"
#include "preload/record/blind_spots.h"
#include "preload/record/host_thread.h"
#include "preload/record/recorder.h"

namespace gpuguard::preload {
namespace {

using enum log::Occasion;
using log::Memory;

bool Runs(const log::Event& event) {
  return IsWork(event.op) && (event.flags & log::kCaptured) == 0;
}

}  // namespace

// Neighbours differ, or a kernel that copies one block's padding into another's would go unseen. As
// floats, all are small numbers, which adding to or scaling changes; a NaN would stay as it is.
uint8_t Redzones::NextPattern() { return 0x11 + patterns_++ % 37; }

void Redzones::Add(const Call& call, const ThreadState& thread, CheckApi::Fill padding,
                   bool landed) {
  Zone zone{{}, padding, call.gpu->Checks(call), call.gpu->CurrentContext(call).handle, landed};
  {
    const std::lock_guard lock(session_.ledger_mutex);
    const log::Allocation* block = session_.ledger.Containing(thread.event.address);
    if (block == nullptr) return;
    zone.block = *block;
  }
  const std::lock_guard lock(mutex_);
  zones_[thread.event.address] = std::move(zone);
  samples_.try_emplace(
      call.api->vendor,
      Call{.api = call.api, .gpu = call.gpu, .real = call.real, .caller = call.caller});
}

Redzones::Zone* Redzones::ZoneAt(Address address) {
  const auto after = zones_.upper_bound(address);
  if (after == zones_.begin()) return nullptr;
  Zone& zone = std::prev(after)->second;
  return address - zone.block.address <= zone.block.bytes ? &zone : nullptr;
}

void Redzones::Share(Address address) {
  const std::lock_guard lock(mutex_);
  if (Zone* zone = ZoneAt(address)) zone->shared = true;
}

void Redzones::NoteUse(Address address, const log::Event& work) {
  Zone* zone = ZoneAt(address);
  if (zone == nullptr) return;
  std::erase_if(zone->users, [&](const log::Event& user) {
    return user.kernel == work.kernel && user.site == work.site;
  });
  if (zone->users.size() == log::Violation().suspects.size()) zone->users.pop_back();
  zone->users.insert(zone->users.begin(), work);
}

// Nothing if the block has gone without a free that we saw.
std::optional<Address> Redzones::ContextOf(const Zone& zone) {
  {
    const std::lock_guard lock(session_.ledger_mutex);
    const log::Allocation* block = session_.ledger.Containing(zone.block.address);
    if (block == nullptr || block->sequence != zone.block.sequence) return std::nullopt;
  }
  const auto located = zone.api->Locate(zone.padding.range.address);
  if (!located || !located->known) return std::nullopt;
  return located->context != 0 ? located->context : zone.context;
}

void Redzones::Compare(Zone& zone, std::string_view now, Reading& reading) {
  const std::string whole(now.size(), static_cast<char>(zone.padding.value));
  const std::string_view before = zone.damaged.empty() ? whole : zone.damaged;
  if (now == before) return;
  log::Violation& overrun = reading.overruns.emplace_back();
  overrun.kind = log::ViolationKind::kOverrun;
  overrun.hint.where.block = zone.block;
  overrun.hint.value =
      zone.padding.range.address + (std::ranges::mismatch(now, before).in1 - now.begin());
  overrun.excess = now.rend() - std::mismatch(now.rbegin(), now.rend(), before.rbegin()).first;
  overrun.truncated = overrun.excess == now.size() ? 1 : 0;
  // The host can write to these too.
  const bool private_to_gpu =
      zone.block.memory == Memory::kDevice || zone.block.memory == Memory::kPool;
  overrun.certain = private_to_gpu && !zone.shared ? 1 : 0;
  std::ranges::copy(zone.users, overrun.suspects.begin());
  zone.damaged = now;
}

Redzones::Reading Redzones::Read(Zones::iterator first, Zones::iterator last) {
  constexpr size_t kBatch = 1024;
  Reading reading;
  std::map<std::pair<const CheckApi*, Address>, std::vector<Zone*>> by_context;
  for (; first != last; ++first) {
    Zone& zone = first->second;
    if (!zone.landed) continue;
    const CheckApi::Range range = zone.padding.range;
    if (const auto context = ContextOf(zone); !context) {
      reading.complete = false;
    } else if (zone.block.memory == Memory::kPinned) {
      Compare(zone, std::string(reinterpret_cast<const char*>(range.address), range.bytes),
              reading);
    } else {
      by_context[{zone.api, *context}].push_back(&zone);
    }
  }
  std::string bytes;
  for (const auto& [where, all] : by_context) {
    for (size_t from = 0; from < all.size(); from += kBatch) {
      const auto zones = std::span(all).subspan(from, std::min(kBatch, all.size() - from));
      std::vector<CheckApi::Range> ranges;
      for (const Zone* zone : zones) ranges.push_back(zone->padding.range);
      bytes.resize(zones.size() * kBytes);
      if (!where.first->Read(where.second, ranges, bytes.data())) {
        reading.complete = false;
        break;
      }
      std::string_view rest = bytes;
      for (Zone* zone : zones) {
        Compare(*zone, rest.substr(0, zone->padding.range.bytes), reading);
        rest.remove_prefix(zone->padding.range.bytes);
      }
    }
  }
  return reading;
}

// It is complete only if no work could still write.
Redzones::Reading Redzones::Sweep(const ThreadState& thread) {
  std::unique_lock session_lock(session_.mutex);
  const bool idle = session_.order.BusyStreams(thread.event.vendor).empty();
  session_lock.unlock();
  const std::lock_guard lock(mutex_);
  Reading reading = Read(zones_.begin(), zones_.end());
  reading.complete = reading.complete && idle;
  return reading;
}

void Redzones::Report(const Reading& reading, log::Occasion occasion, const Call& call,
                      ThreadState& thread) {
  // A read that a fault has cut short can look like a success.
  if (session_.faulted) return;
  for (log::Violation overrun : reading.overruns) {
    overrun.occasion = occasion;
    overrun.call = thread.event;
    // The call may not have been recorded yet.
    if (overrun.call.api == log::kNone)
      overrun.call.api = session_.writer.heap().AddText(call.api->name);
    overrun.call.end_ns = Now(CLOCK_REALTIME);
    if (occasion != kAfterWork) overrun.certain = 0;
    violations_.Report(thread, overrun);
  }
}

// `device` is -1 for all.
void Redzones::WaitForDevice(const Call& call, ThreadState& thread, int device) {
  std::unique_lock lock(session_.mutex);
  std::vector<uint32_t> streams = session_.order.BusyStreams(call.api->vendor);
  std::erase_if(streams, [&](uint32_t id) {
    return device >= 0 && session_.order.Find(id)->device != device;
  });
  lock.unlock();
  for (const uint32_t id : streams) sync_.WaitFor(call, thread, id);
}

void Redzones::BeforeFree(const Call& call, ThreadState& thread) {
  std::unique_lock lock(mutex_);
  auto zone = zones_.find(call.address);
  if (zone == zones_.end() || call.memory == Memory::kPhysical) return;
  const int device = zone->second.block.memory == Memory::kDevice ? zone->second.block.device : -1;
  lock.unlock();
  bool ordered = false;
  if (call.has_stream) {
    ordered = sync_.WaitFor(call, thread, thread.event.stream);
  } else {
    WaitForDevice(call, thread, device);
  }

  lock.lock();
  zone = zones_.find(call.address);
  if (zone == zones_.end()) return;
  // A free in a stream comes after its allocation, and so after the padding.
  if (ordered) zone->second.landed = true;
  // Without the lock: the read may stall behind a kernel that waits for another thread's launch.
  Zones mine;
  mine.insert(zones_.extract(zone));
  lock.unlock();
  Report(Read(mine.begin(), mine.end()), kFree, call, thread);
}

void Redzones::BeforeContextEnds(const Call& call, ThreadState& thread) {
  const int device = thread.event.device;
  WaitForDevice(call, thread, device);
  Report(Sweep(thread), kContextEnd, call, thread);
  const std::lock_guard lock(mutex_);
  // After a release the vendor tells whether a block's context lives, but a pool's blocks have
  // none.
  std::erase_if(zones_, [&](const auto& entry) {
    const Zone& zone = entry.second;
    const bool here =
        call.context ? zone.context == call.context : device < 0 || zone.block.device == device;
    return here && (call.api->op == Op::kContextEnd || zone.block.memory == Memory::kPool);
  });
}

void Redzones::BeforeRelease(const Call& call, ThreadState& thread) {
  const Op op = call.api->op;
  if (op == Op::kFree) BeforeFree(call, thread);
  if (op == Op::kContextEnd || op == Op::kContextRelease) BeforeContextEnds(call, thread);
}

void Redzones::BeforeWork(const Call& call, ThreadState& thread) {
  if (!Runs(thread.event)) return;
  const uint64_t earlier = works_++;
  thread.checks.work = earlier + 1;
  if (swept_at_ == earlier || !sync_.Chooses(thread)) return;
  const Reading reading = Sweep(thread);
  if (reading.complete) swept_at_ = earlier;
  Report(reading, kBeforeWork, call, thread);
}

void Redzones::AfterWork(const Call& call, ThreadState& thread) {
  const log::Event& work = thread.event;
  if (!IsWork(work.op) || work.status != kSuccess) return;
  {
    const std::lock_guard lock(mutex_);
    // Other copies and sets have been held against their blocks already.
    if (!IsLaunch(work.op) && ContainsAny(call.api->name, {"2D", "3D"})) {
      NoteUse(work.address, work);
    }
    const std::string_view bytes = thread.arguments.bytes;
    for (size_t at = 0; at + sizeof(Address) <= bytes.size(); at += sizeof(Address)) {
      NoteUse(WordIn(bytes.substr(at)), work);
    }
  }
  if (!Runs(work) || !sync_.Chooses(thread)) return;

  const uint64_t number = thread.checks.work;
  Reading reading = Sweep(thread);
  const bool alone = reading.complete && works_ == number;
  const bool first = alone && swept_at_ == number - 1 && !MayMissLaunches(work.vendor);
  if (alone) swept_at_ = number;
  for (log::Violation& overrun : reading.overruns) {
    if (first) {
      overrun.suspects = {work};
      overrun.alone = 1;
    } else {
      overrun.certain = 0;
    }
  }
  Report(reading, kAfterWork, call, thread);
}

void Redzones::AtExit(ThreadState& thread) {
  std::unique_lock lock(mutex_);
  if (zones_.empty()) return;
  const std::map<Vendor, Call> samples = samples_;
  lock.unlock();
  for (const auto& [vendor, call] : samples) {
    session_.sites.CatchUp(thread);
    Describe(session_, call, thread);
    WaitForDevice(call, thread, -1);
  }
  if (!session_.faulted) Report(Sweep(thread), kExit, samples.begin()->second, thread);
}

}  // namespace gpuguard::preload

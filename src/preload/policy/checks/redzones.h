#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "preload/record/check_api.h"
#include "preload/record/stream_waiter.h"
#include "preload/verdict/violations.h"

namespace gpuguard::preload {

// GPUGUARD_CHECK=redzones: watches the padding behind each block. None goes in front, so the
// program has the vendor's own pointer, with its alignment and its IPC handle, and can free it
// even after gpuguard has switched itself off.
class Redzones {
 public:
  static constexpr uint64_t kBytes = 4096;

  Redzones(Session& session, StreamWaiter& sync, Violations& violations)
      : session_(session), sync_(sync), violations_(violations) {}

  uint8_t NextPattern();
  // `thread.event` has allocated a block, and `padding` has been put behind it. If that has not
  // `landed`, it is still on its way in the block's stream.
  void Add(const Call& call, const ThreadState& thread, CheckApi::Fill padding, bool landed);
  // Another process can now write to the block.
  void Share(Address address);

  // For a call that frees a block, or may end a context.
  void BeforeRelease(const Call& call, ThreadState& thread);
  // These two lie within sync mode's turn.
  void BeforeWork(const Call& call, ThreadState& thread);
  void AfterWork(const Call& call, ThreadState& thread);
  void AtExit(ThreadState& thread);

 private:
  struct Zone {
    log::Allocation block;
    CheckApi::Fill padding;
    const CheckApi* api = nullptr;
    Address context = 0;
    bool landed = false;
    bool shared = false;
    std::string damaged{};  // The padding as it was last reported; empty while it is whole.
    std::vector<log::Event> users{};  // The last work that was given the block, newest first.
  };
  using Zones = std::map<Address, Zone>;
  // What reading some zones has found.
  struct Reading {
    std::vector<log::Violation> overruns;
    bool complete = true;
  };

  Zone* ZoneAt(Address address);
  void NoteUse(Address address, const log::Event& work);
  void WaitForDevice(const Call& call, ThreadState& thread, int device);
  std::optional<Address> ContextOf(const Zone& zone);
  static void Compare(Zone& zone, std::string_view now, Reading& reading);
  Reading Read(Zones::iterator first, Zones::iterator last);
  Reading Sweep(const ThreadState& thread);
  void Report(const Reading& reading, log::Occasion occasion, const Call& call,
              ThreadState& thread);
  void BeforeFree(const Call& call, ThreadState& thread);
  void BeforeContextEnds(const Call& call, ThreadState& thread);

  Session& session_;
  StreamWaiter& sync_;
  Violations& violations_;
  std::atomic<uint32_t> patterns_ = 0;
  std::atomic<uint64_t> works_ = 0;
  // Every zone was read when this much work had been submitted, and all of it had finished.
  std::atomic<uint64_t> swept_at_ = 0;

  // Held while all zones are read, so that none is freed meanwhile. A read waits for no work of the
  // program's. Taken before the session's lock.
  std::mutex mutex_;
  Zones zones_;
  std::map<Vendor, Call> samples_;  // To reach each vendor with at exit.
};

}  // namespace gpuguard::preload

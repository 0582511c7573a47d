#include "preload/policy/races/races.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/clock.h"
#include "base/large_stack.h"
#include "base/status.h"
#include "base/text.h"
#include "model/races/detector.h"
#include "preload/record/blind_spots.h"

namespace gpuguard::preload {
namespace {

// The program may have unmapped a buffer that it pinned itself, so the kernel does the reading.
std::optional<uint64_t> SampleOfHostMemory(Address address, uint64_t bytes) {
  constexpr size_t kPieces = 8;
  constexpr size_t kPieceBytes = 256;
  std::array<char, kPieces * kPieceBytes> sample;
  const bool whole = bytes <= sample.size();
  const iovec to{sample.data(), whole ? bytes : sample.size()};
  std::array<iovec, kPieces> from{{{reinterpret_cast<void*>(address), bytes}}};
  for (size_t i = 0; i < kPieces && !whole; ++i) {
    const uint64_t offset = (bytes - kPieceBytes) * i / (kPieces - 1);
    from[i] = {reinterpret_cast<void*>(address + offset), kPieceBytes};
  }
  const ssize_t read = process_vm_readv(getpid(), &to, 1, from.data(), whole ? 1 : kPieces, 0);
  if (read != static_cast<ssize_t>(to.iov_len)) return std::nullopt;
  return std::hash<std::string_view>()({sample.data(), to.iov_len});
}

log::Violation ViolationOf(const races::Race& race, const log::Event& call) {
  const auto& [earlier, later] = std::tie(race.earlier, race.later);
  log::Violation violation;
  violation.kind = race.kind;
  violation.call = call;
  violation.suspects = {
      earlier.work.event, later.work.event,
      log::Event{.site = earlier.work.replay.site, .flags = earlier.work.replay.flags}};
  // A free, or the wait that shows a changed buffer, may have yet to be made.
  for (log::Event* event : {&violation.call, &violation.suspects[1]}) {
    if (event->end_ns == 0) event->end_ns = Now(CLOCK_REALTIME);
  }
  violation.hint.value = std::max(earlier.touch.address, later.touch.address);
  violation.hint.where = race.block;
  violation.hint.argument = earlier.touch.argument;
  violation.hint.offset = later.touch.argument;
  violation.accesses = {earlier.touch.access, later.touch.access};
  const log::Allocation& heir = race.heir;
  violation.failure = {
      .address = heir.address, .bytes = heir.bytes, .site = heir.site, .flags = heir.flags};
  violation.certain = heir.address != 0 || (earlier.touch.stated && later.touch.stated) ? 1 : 0;
  return violation;
}

}  // namespace

struct RacePolicy::State {
  using Lock = std::unique_lock<std::mutex>;

  explicit State(Session& its_session) : session(its_session) {}

  // These two let go of the lock while they work.
  std::shared_ptr<races::Signature> SignatureOf(log::Ref kernel, log::Ref layout, Lock& lock);
  std::shared_ptr<races::Replay> ReplayOf(const log::Event& launch, Lock& lock);
  void FollowGraphEdit(const Call& call, const log::Event& event);

  Session& session;
  std::atomic<bool> stopped = false;
  // Never held across a vendor's call, the demangler, another lock of the session's, or a report.
  std::mutex mutex;
  races::Detector detector{SampleOfHostMemory};
  std::unordered_map<uint64_t, std::shared_ptr<races::Signature>> signatures;
  std::unordered_map<Address, std::shared_ptr<races::Replay>> replays;  // Null if not known.
  std::unordered_set<Address> with_disabled_nodes;
  bool noted_pause = false;
};

std::shared_ptr<races::Signature> RacePolicy::State::SignatureOf(log::Ref kernel, log::Ref layout,
                                                                 Lock& lock) {
  constexpr size_t kMostSignatures = 16384;
  if (kernel < log::kFirstRef) return nullptr;
  const uint64_t key = uint64_t{kernel} << 32 | layout;
  if (const auto known = signatures.find(key); known != signatures.end()) return known->second;
  lock.unlock();
  std::shared_ptr<races::Signature> signature;
  RunOnLargeStack([&] {
    const log::HeapView heap = session.writer.heap().view();
    signature = std::make_shared<races::Signature>(
        heap.Text(kernel), log::LayoutFrom(layout >= log::kFirstRef ? heap.Bytes(layout) : ""));
  });
  lock.lock();
  if (signatures.size() >= kMostSignatures) signatures.clear();
  return signatures.try_emplace(key, std::move(signature)).first->second;
}

std::shared_ptr<races::Replay> RacePolicy::State::ReplayOf(const log::Event& launch, Lock& lock) {
  if (with_disabled_nodes.contains(launch.address)) return nullptr;
  if (const auto known = replays.find(launch.address); known != replays.end()) return known->second;
  lock.unlock();
  std::optional<log::Graph> graph = session.live_graph(launch);
  lock.lock();
  if (!graph) return nullptr;
  auto replay = std::make_shared<races::Replay>();
  for (log::Node& node : graph->nodes) {
    const log::NodeRecord record = node.record;
    const log::Ref layout = node.arguments.layout;
    races::Replay::Node& added = replay->nodes.emplace_back(races::Replay::Node{std::move(node)});
    if (record.op == Op::kLaunch) {
      added.signature = SignatureOf(record.kernel, layout, lock);
    } else if (record.op == Op::kCopy || record.op == Op::kSet) {
      added.transfer = detector.Captured(record.sequence);
    }
  }
  return replays[launch.address] = std::move(replay);
}

void RacePolicy::State::FollowGraphEdit(const Call& call, const log::Event& event) {
  using enum GraphEdit;
  const bool sets_node = call.edit == kSetExecNode || (call.edit == kSetNode && call.node != 0);
  // Which copy or set has changed is not known.
  if ((sets_node && !call.has_kernel && call.source == 0) ||
      ContainsAny(call.api->name, {"MemcpyNodeSet", "MemsetNodeSet"})) {
    detector.ForgetCaptured();
    replays.clear();
  }
  if (Contains(call.api->name, "NodeSetEnabled")) with_disabled_nodes.insert(event.address);
  if (call.edit == kInstantiate || call.edit == kDestroyExec) {
    with_disabled_nodes.erase(event.address);
  }
  replays.erase(event.address);
}

RacePolicy::RacePolicy(Session& session, Violations& violations)
    : session_(session),
      violations_(violations),
      state_(session.settings.checks.races ? std::make_unique<State>(session) : nullptr) {}

RacePolicy::~RacePolicy() = default;

bool RacePolicy::Follows(const Call& call) {
  if (state_->stopped) return false;
  const bool unseen = MayMissLaunches(call.api->vendor);
  if (unseen || (call.api->op == Op::kOther && Contains(call.api->name, "ExternalSemaphore"))) {
    state_->stopped = true;
    session_.Notice(Cat("GPUGUARD_CHECK=races has stopped, since it cannot see the order that ",
                        unseen ? "unrecorded calls" : "an external semaphore", " may give"));
  }
  return !state_->stopped && !session_.faulted;
}

void RacePolicy::BeforeCall(const Call& call, ThreadState& thread) {
  if (IsLaunch(call.api->op) || !Follows(call)) return;
  State::Lock lock(state_->mutex);
  // Afterwards, another thread may be given the same handle.
  if (call.edit == GraphEdit::kDestroyExec) state_->FollowGraphEdit(call, thread.event);
  state_->detector.Begin(call, thread.event);
  const std::vector<races::Race> found = state_->detector.TakeRaces();
  lock.unlock();
  for (const races::Race& race : found) violations_.Report(thread, ViolationOf(race, thread.event));
}

void RacePolicy::AfterCall(const Call& call, ThreadState& thread) {
  const log::Event& event = thread.event;
  if (event.status != kSuccess || call.edit == GraphEdit::kDestroyExec || !Follows(call)) return;
  State& state = *state_;
  State::Lock lock(state.mutex);
  const bool runs = (event.flags & log::kCaptured) == 0;
  const auto kernel = runs && event.op == Op::kLaunch
                          ? state.SignatureOf(event.kernel, thread.arguments.layout, lock)
                          : nullptr;
  const auto graph = runs && event.op == Op::kGraphLaunch ? state.ReplayOf(event, lock) : nullptr;
  if (event.op == Op::kGraph) state.FollowGraphEdit(call, event);
  state.detector.End(call, event, {kernel.get(), thread.arguments.bytes, graph.get()});
  const std::vector<races::Race> found = state.detector.TakeRaces();
  const bool paused = state.detector.obscured() && !std::exchange(state.noted_pause, true);
  lock.unlock();

  if (paused) {
    session_.Notice(Cat("GPUGUARD_CHECK=races looks for none between a call that may give unseen "
                        "order and the program's wait for it; the first was ",
                        call.api->name, ", call ", event.sequence),
                    Verbosity::kInfo);
  }
  for (const races::Race& race : found) violations_.Report(thread, ViolationOf(race, event));
}

void RacePolicy::OnTensorMade(const log::Allocation& tensor) {
  if (state_->stopped) return;
  const std::lock_guard lock(state_->mutex);
  state_->detector.AllocateTensor(tensor);
}

void RacePolicy::OnTensorFreed(const log::Freed& tensor) {
  const std::lock_guard lock(state_->mutex);
  state_->detector.FreeTensor(tensor);
}

void RacePolicy::OnTensorsLost() {
  const std::lock_guard lock(state_->mutex);
  state_->detector.ForgetTensors();
}

}  // namespace gpuguard::preload

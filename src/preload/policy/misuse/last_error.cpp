#include "preload/policy/misuse/last_error.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/loader.h"
#include "base/status.h"
#include "base/text.h"
#include "preload/throw/result_use.h"

namespace gpuguard::preload {
namespace {

using enum Op;
using log::Fate;

constexpr size_t kMostFailedLaunches = 64;

uintptr_t ModuleOf(uintptr_t address) {
  const auto object = ObjectAt(address);
  return object ? reinterpret_cast<uintptr_t>(object->segments.data()) : 0;
}

// These check their launches out of our sight, and some try kernels until one fits.
bool IsVendorsLibrary(uintptr_t address) {
  const auto object = ObjectAt(address);
  return object &&
         StartsWithAny(BaseName(object->name),
                       {"libcublas", "libcudnn", "libcufft", "libcusolver", "libcusparse",
                        "libcutensor", "libnvinfer", "libMIOpen", "librocblas", "libhipblas"});
}

// As in `(void)cudaGetLastError()`, which misleads nobody.
bool OnlyDiscards(const Call& read) {
  constexpr size_t kDeepestWrapper = 4;
  return !LoaderIsStuck() &&
         unwind::DiscardsResult(unwind::CaptureFrames(read.caller, kDeepestWrapper));
}

bool UsesResults(Op op) {
  return IsWork(op) || op == kDeviceSync || op == kStreamSync || op == kEventSync;
}

// A mangled name up to its template arguments, or else whole.
std::string_view TemplateOf(std::string_view name) {
  if (!name.starts_with("_Z")) return name;
  for (size_t at = 2; at < name.size();) {
    if (name[at] == 'I') return name.substr(0, at);
    size_t length = 0;
    const char* digits_end = std::from_chars(name.data() + at, name.end(), length).ptr;
    if (length > name.size() || (length == 0 && name[at] != 'N' && name[at] != 'L')) break;
    at = length == 0 ? at + 1 : digits_end - name.data() + length;
  }
  return name;
}

bool SameShape(const log::Event& a, const log::Event& b) {
  return a.address == b.address && a.grid == b.grid && a.block == b.block && a.bytes == b.bytes;
}

// One call's effect on its thread's state.
class Follower {
 public:
  Follower(Session& session, MisuseTable& table, const Call& call, ThreadState& thread)
      : session_(session),
        table_(table),
        call_(call),
        thread_(thread),
        event_(thread.event),
        left_(thread.last_error.left),
        launches_(thread.last_error.launches) {}

  void Read();
  void Fail();
  void Succeed();
  void CheckThatItIsStillThere();

 private:
  std::vector<LeftError>::iterator FindLeft();
  const log::Event* SeemingCause(const LeftError& left, bool clears) const;
  void Settle(const LeftError& left, Fate fate);
  void AddFailedLaunch();
  bool IsRetryOf(const FailedLaunch& failed) const;
  void GoOnFrom(FailedLaunch& failed);

  Session& session_;
  MisuseTable& table_;
  const Call& call_;
  ThreadState& thread_;
  const log::Event& event_;
  std::vector<LeftError>& left_;
  std::vector<FailedLaunch>& launches_;
};

void Withdraw(Session& session, MisuseTable& table, const FailedLaunch& failed) {
  const std::lock_guard lock(session.mutex);
  if (failed.ignored) --failed.record->ignored;
  table.Withdraw(failed.record);
}

std::vector<LeftError>::iterator Follower::FindLeft() {
  if (left_.empty() || call_.api->layer == Layer::kDriver) return left_.end();
  return std::ranges::find(left_, ModuleOf(reinterpret_cast<uintptr_t>(call_.real)),
                           &LeftError::runtime);
}

// Null if the program may well know whose error it reads: it checks a few calls at once, or it
// clears an error after dealing with it.
const log::Event* Follower::SeemingCause(const LeftError& left, bool clears) const {
  if (left.launch.api != log::kNone) return &left.launch;
  if (left.work.api == log::kNone || IsLaunch(left.call.op)) return nullptr;
  if (!clears) return &left.work;
  const bool by_another = ModuleOf(left.caller) != ModuleOf(call_.caller);
  return by_another && left.call.status != kOutOfMemory ? &left.work : nullptr;
}

// The present call has decided what becomes of `left`.
void Follower::Settle(const LeftError& left, Fate fate) {
  for (FailedLaunch& failed : launches_) {
    if (failed.call.sequence != left.call.sequence || !failed.unread) continue;
    failed.unread = false;
    const std::lock_guard lock(session_.mutex);
    log::Misuse& record = *failed.record;
    // The same launch failing again says nothing new.
    if (fate > record.fate && !(IsLaunch(event_.op) && SameShape(event_, failed.call) &&
                                event_.status == failed.call.status)) {
      record.reader = event_;
      log::Publish(record.fate, fate);
    }
    // What it did before it knew does not count.
    if (fate == Fate::kRead && std::exchange(failed.ignored, false)) --record.ignored;
  }
}

void Follower::Read() {
  const auto left = FindLeft();
  if (left == left_.end()) return;
  const bool clears = !Contains(call_.api->name, "Peek");
  if (event_.status != left->call.status) {
    // From ROCm 7 this one gives the newest call's result, and leaves the last error alone.
    if (Contains(call_.api->name, "hipExt")) return;
    // A call that is not hooked has overwritten it, or we cleared it before an exception.
    Settle(*left, Fate::kOverwritten);
    left_.erase(left);
    return;
  }
  Settle(*left, Fate::kRead);
  const log::Misuse* record = nullptr;
  if (const log::Event* seeming = SeemingCause(*left, clears); seeming && !OnlyDiscards(call_)) {
    const std::lock_guard lock(session_.mutex);
    record = table_.Add({.kind = log::MisuseKind::kStaleError,
                         .cause = left->call,
                         .reader = event_,
                         .context = *seeming});
  }
  if (clears) left_.erase(left);
  table_.Print(thread_, record);
}

void Follower::GoOnFrom(FailedLaunch& failed) {
  if (std::exchange(failed.ignored, true)) return;
  const std::lock_guard lock(session_.mutex);
  ++failed.record->ignored;
}

void Follower::AddFailedLaunch() {
  // Another shape may be the next step of a search for one that fits. The same one is not.
  std::erase_if(launches_, [&](FailedLaunch& failed) {
    const bool over = SameShape(failed.call, event_) ||
                      (launches_.size() == kMostFailedLaunches && &failed == launches_.data());
    if (over) GoOnFrom(failed);
    return over;
  });
  const bool has_last_error = call_.api->layer == Layer::kRuntime;
  const std::lock_guard lock(session_.mutex);
  log::Misuse* record = table_.Add({.kind = log::MisuseKind::kFailedLaunch,
                                    .fate = has_last_error ? Fate::kUnread : Fate::kReturned,
                                    .cause = event_,
                                    .reader = {},
                                    .context = {}});
  if (record == nullptr) return;
  launches_.push_back(
      {record, event_,
       event_.op == kLaunch && thread_.kernel != nullptr ? thread_.kernel->mangled : "",
       Contains(call_.api->name, "__cudaLaunch"), has_last_error});
}

void Follower::Fail() {
  if (const auto left = FindLeft(); left != left_.end()) {
    Settle(*left, Fate::kOverwritten);
    left_.erase(left);
  }
  if (call_.api->layer == Layer::kRuntime) {
    left_.push_back({ModuleOf(reinterpret_cast<uintptr_t>(call_.real)), call_.caller, event_});
  }
  // A launch that we refused has a finding of its own.
  if (IsLaunch(event_.op) && (event_.flags & log::kRefused) == 0 &&
      !IsCaptureError(event_.status) && !IsVendorsLibrary(call_.caller)) {
    AddFailedLaunch();
  }
}

bool Follower::IsRetryOf(const FailedLaunch& failed) const {
  if (!failed.may_retry || (failed.by_stub && failed.unread) || event_.op != failed.call.op) {
    return false;
  }
  if (event_.op == kGraphLaunch || event_.address == failed.call.address) return true;
  return !failed.kernel.empty() && thread_.kernel != nullptr &&
         TemplateOf(thread_.kernel->mangled) == TemplateOf(failed.kernel);
}

void Follower::Succeed() {
  if (!UsesResults(event_.op)) return;
  const bool launch = IsLaunch(event_.op);
  if (const auto left = FindLeft(); left != left_.end()) {
    (launch ? left->launch : left->work) = event_;
  }
  std::erase_if(launches_, [&](FailedLaunch& failed) {
    if (launch && IsRetryOf(failed)) {
      Withdraw(session_, table_, failed);
      return true;
    }
    GoOnFrom(failed);
    if (launch) failed.may_retry = false;
    return launch && !failed.unread;
  });
}

void Follower::CheckThatItIsStillThere() {
  const auto left = FindLeft();
  if (left == left_.end() || !call_.gpu->HasLostLastError(call_, left->call.status)) return;
  Settle(*left, Fate::kOverwritten);
  left_.erase(left);
}

}  // namespace

void FollowLastError(Session& session, MisuseTable& table, const Call& call, ThreadState& thread) {
  Follower follower(session, table, call, thread);
  const log::Event& event = thread.event;
  if (event.op == kLastError) return follower.Read();
  if (event.status != kSuccess && event.status != kNotReady) {
    return follower.Fail();
  }
  follower.CheckThatItIsStillThere();
  if (event.status == kSuccess) follower.Succeed();
}

void NoteErrorText(Session& session, MisuseTable& table, ThreadState& thread, int status) {
  std::erase_if(thread.last_error.launches, [&](const FailedLaunch& failed) {
    if (failed.call.status == status) Withdraw(session, table, failed);
    return failed.call.status == status;
  });
}

void NoteSuccessfulExit(Session& session) {
  const log::HeapView heap = session.writer.heap().view();
  const std::lock_guard lock(session.mutex);
  for (log::Misuse& record : session.writer.Table<log::Misuse>(log::kMisuses)) {
    if (record.kind != log::MisuseKind::kFailedLaunch) continue;
    // To get the error and do no more on that thread is to notice it. Only the functions behind
    // <<<>>> keep their result from the program.
    const std::string api = heap.Text(record.cause.api);
    const bool hides_result =
        ContainsAny(api, {"cudaLaunchKernel", "hipLaunchKernel"}) && !Contains(api, "Ex");
    if (hides_result && record.fate != Fate::kRead && record.fate != Fate::kReturned)
      record.ignored = record.count;
  }
}

}  // namespace gpuguard::preload

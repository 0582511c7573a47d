// Usage: kills_writers ROUNDS. Each round forks a writer with many threads, reads its log while it
// is written, kills it at a random moment, and holds the log against what the threads had
// completed. With 0 rounds it is itself such a writer, until it is killed.

#include <cuda_runtime.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <random>
#include <thread>

#include "analysis/diagnose/diagnose.h"
#include "base/clock.h"
#include "base/text.h"
#include "log/reader.h"
#include "tests/preload/scenarios/gpu.h"

namespace gpuguard::test {
namespace {

constexpr size_t kThreads = 8;
constexpr uint64_t kRoom = uint64_t{1} << 24;
constexpr uint64_t kWaitEvery = 64;

// In memory that outlives the writer.
struct Account {
  std::atomic<uint32_t> thread;
  std::atomic<uint64_t> block;
  std::atomic<uint64_t> completed;
};
using Accounts = std::array<Account, kThreads>;

// Every field of a thread's n-th piece of work follows from n, so a mix of two records shows.
bool IsCopy(uint64_t n) { return n % 3 != 0; }
uint64_t BytesOf(uint64_t n) { return 1 + n % 61; }

void Work(Account& account) {
  account.thread = gettid();
  char* const block = DeviceMemory<char>(2 * kRoom);
  account.block = reinterpret_cast<uintptr_t>(block);
  cudaStream_t stream = NewStream();
  for (uint64_t n = 0; n < kRoom / 2; account.completed = ++n) {
    if (n % kWaitEvery == kWaitEvery - 1) MUST(cudaStreamSynchronize(stream));
    MUST(IsCopy(n) ? cudaMemcpyAsync(block + n, block + kRoom + n, BytesOf(n),
                                     cudaMemcpyDeviceToDevice, stream)
                   : cudaMemsetAsync(block + n, 0, BytesOf(n), stream));
  }
}

[[noreturn]] void Write(Accounts& accounts) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (Account& account : accounts) std::thread(Work, std::ref(account)).detach();
  for (;;) pause();
}

void Require(bool holds, const char* promise, const log::Snapshot& log, uint64_t number = 0) {
  if (holds) return;
  std::printf("%s: broken promise: %s (%zu)\n", log.path.c_str(), promise, number);
  std::exit(1);
}

// Returns n.
uint64_t CheckWork(const log::Event& event, const Account& account, const log::Snapshot& log) {
  const uint64_t n = event.address - account.block;
  const bool returned = (event.flags & log::kReturned) != 0;
  const bool whole =
      n < kRoom && event.op == (IsCopy(n) ? Op::kCopy : Op::kSet) && event.bytes == BytesOf(n) &&
      event.source == (IsCopy(n) ? event.address + kRoom : 0) &&
      log.heap.Text(event.api) == (IsCopy(n) ? "cudaMemcpyAsync" : "cudaMemsetAsync") &&
      !log.heap.Native(event.site.native).frames.empty() &&
      (!returned || (event.ordinal == n + 1 && event.status == 0 && event.end_ns != 0));
  Require(whole, "no record is torn", log, event.sequence);
  return n;
}

// Whether each piece of work that the log shows of this thread has returned.
std::map<uint64_t, bool> WorkOf(const Account& account, const log::Snapshot& log, uint64_t from) {
  std::map<uint64_t, bool> work;
  for (const log::Event& event : log.events) {
    if (event.thread != account.thread || !IsWork(event.op)) continue;
    const uint64_t n = CheckWork(event, account, log);
    if (event.sequence < from) continue;
    Require(work.empty() || n > work.rbegin()->first, "calls are in order", log, event.sequence);
    work[n] = (event.flags & log::kReturned) != 0;
  }
  return work;
}

void CheckSoundness(const log::Snapshot& log) {
  for (const std::string& damage : log.damage) Require(false, damage.c_str(), log);
  for (const diagnose::Finding& finding : diagnose::Diagnose(log)) {
    Require(std::holds_alternative<diagnose::UnfinishedFinding>(finding) ||
                std::holds_alternative<diagnose::HangFinding>(finding),
            "no error is made up", log, finding.index());
  }
}

void CheckLive(const log::Snapshot& log, const Accounts& accounts) {
  Require(log.running, "a live writer is seen to run", log);
  CheckSoundness(log);
  for (const Account& account : accounts) WorkOf(account, log, 0);
}

void CheckDead(const log::Snapshot& log, const Accounts& accounts, pid_t writer) {
  Require(!log.running && log.header.pid == writer, "the log is of a dead writer", log);
  CheckSoundness(log);
  const log::Section& ring = log.header.sections[log::kEvents];
  const uint64_t from = ring.dropped + 1;
  Require(ring.dropped == 0 || ring.used - ring.dropped > ring.capacity / 3, "the ring is long",
          log);
  const uint64_t kept = std::ranges::count_if(
      log.events, [&](const log::Event& event) { return event.sequence >= from; });
  Require(kept + kThreads + from >= ring.used + 1, "the ring is full", log, kept);

  uint64_t calls = 0;
  for (const Account& account : accounts) {
    const uint64_t completed = account.completed;
    calls += completed + completed / kWaitEvery;
    const std::map<uint64_t, bool> work = WorkOf(account, log, from);
    const uint64_t first = from == 1 ? 0 : work.empty() ? completed : work.begin()->first;
    for (uint64_t n = first; n < completed; ++n) {
      Require(work.contains(n) && work.at(n), "no completed call within the ring is lost", log, n);
    }
    Require(work.empty() || work.rbegin()->first <= completed, "no call is made up", log);
  }
  Require(ring.used >= calls, "every completed call is counted", log, calls);
}

class Killer {
 public:
  // The writers get a folder of their own, which goes after each round.
  explicit Killer(Accounts& accounts)
      : accounts_(accounts), folder_(Cat(getenv("GPUGUARD_DIR"), "/writers")) {
    setenv("GPUGUARD_DIR", folder_.c_str(), 1);
  }

  void Round(bool during_start) {
    new (&accounts_) Accounts{};
    const uint64_t forked_ns = Now(CLOCK_MONOTONIC);
    const pid_t writer = fork();
    MUST(writer < 0);
    if (writer == 0) Write(accounts_);
    if (during_start) {
      usleep(random_() % (start_ns_ / 1000 + 1));
    } else {
      AwaitCalls(1, writer);
      start_ns_ = Now(CLOCK_MONOTONIC) - forked_ns;
      AwaitCalls(random_() % 1500, writer);
      CheckLive(log::ReadFile(FindLog()), accounts_);
      ++live_reads_;
      usleep(random_() % 300);
    }
    MUST(kill(writer, SIGKILL) != 0 || waitpid(writer, nullptr, 0) != writer);
    if (const std::string path = FindLog(); !path.empty() || Completed() != 0) Count(path, writer);
    std::filesystem::remove_all(folder_);
  }

  void PrintCounts() const {
    std::printf("logs %zu wrapped %zu live_reads %zu inside_a_write %zu\n", logs_, wrapped_,
                live_reads_, inside_a_write_);
  }

 private:
  uint64_t Completed() const {
    uint64_t sum = 0;
    for (const Account& account : accounts_) sum += account.completed;
    return sum;
  }

  void AwaitCalls(uint64_t calls, pid_t writer) const {
    for (; Completed() < calls; usleep(100)) MUST(waitpid(writer, nullptr, WNOHANG));
  }

  std::string FindLog() const {
    std::error_code none_yet;
    for (const auto& entry : std::filesystem::directory_iterator(folder_, none_yet)) {
      if (entry.path().extension() == log::kExtension) return entry.path();
    }
    return {};
  }

  void Count(const std::string& path, pid_t writer) {
    const log::Snapshot log = log::ReadFile(path);
    CheckDead(log, accounts_, writer);
    ++logs_;
    wrapped_ += log.header.sections[log::kEvents].dropped != 0 ? 1 : 0;
    inside_a_write_ += std::ranges::any_of(
        log.Table<log::Event>(log::kEvents),
        [](const log::Event& slot) { return slot.sequence == 0 && slot.start_ns != 0; });
  }

  Accounts& accounts_;
  const std::string folder_;
  std::mt19937_64 random_{1};
  uint64_t start_ns_ = 0;
  size_t logs_ = 0;
  size_t wrapped_ = 0;
  size_t live_reads_ = 0;
  size_t inside_a_write_ = 0;
};

}  // namespace
}  // namespace gpuguard::test

int main(int argc, char** argv) {
  using namespace gpuguard::test;
  MUST(getenv("GPUGUARD_DIR") == nullptr);
  const int rounds = std::stoi(Mode(argc, argv));
  void* shared =
      mmap(nullptr, sizeof(Accounts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Accounts& accounts = *new (shared) Accounts{};
  if (rounds == 0) Write(accounts);
  Killer killer(accounts);
  for (int round = 0; round < rounds; ++round) killer.Round(round % 5 == 1);
  killer.PrintCounts();
}

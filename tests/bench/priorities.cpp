// Priority inversion. An urgent thread launches once a millisecond, while ordinary threads keep
// every core busy and so preempt the niced ones, which may be in the middle of a launch.
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "tests/bench/host.h"

namespace {

constexpr int kNicedThreads = 4;
constexpr uint64_t kDurationNs = 1'000'000'000;

// It is real-time if this user may ask for that.
double WorstUrgentLaunch() {
  const sched_param lowest{1};
  bench::Print("real_time", sched_setscheduler(0, SCHED_FIFO, &lowest) == 0 ? 1 : 0);
  double worst = 0;
  const uint64_t end = gpuguard::Now(CLOCK_MONOTONIC) + kDurationNs;
  // The first launch of a thread is slow for reasons of its own.
  for (bool first = true; first || gpuguard::Now(CLOCK_MONOTONIC) < end; first = false) {
    const double took = bench::Microseconds([] { bench::Launch(); });
    if (!first) worst = std::max(worst, took);
    usleep(1000);
  }
  return worst;
}

double WorstBeside(bool launchers) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  std::vector<std::jthread> others;
  others.reserve(kNicedThreads + CPU_COUNT(&cores));
  for (int i = 0; i < kNicedThreads + CPU_COUNT(&cores); ++i) {
    others.emplace_back([niced = i < kNicedThreads, launchers](const std::stop_token& stop) {
      if (niced) setpriority(PRIO_PROCESS, gettid(), 19);
      while (!stop.stop_requested()) {
        if (niced && launchers) bench::Launch();
      }
    });
  }
  double worst = 0;
  std::thread([&worst] { worst = WorstUrgentLaunch(); }).join();
  for (std::jthread& other : others) other.request_stop();
  return worst;
}

}  // namespace

int main() {
  bench::WarmUp();
  bench::Print("beside_spinners", WorstBeside(false));
  bench::Print("beside_launchers", WorstBeside(true));
}

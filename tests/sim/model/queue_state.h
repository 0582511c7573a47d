// The inside of a queue, for the code that runs its tasks.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "tests/sim/model/queue.h"

namespace gpuguard::sim {

struct QueueState {
  std::shared_ptr<Engine> engine;
  std::deque<Task> tasks;
  std::condition_variable arrival;
  std::atomic<uint64_t> pushed = 0;
  std::atomic<uint64_t> completed = 0;
  bool started = false;
  bool closed = false;
  // Under SIMGPU_PACE: its share of the turns that nobody waits for, and whether it has one now.
  uint64_t speed = 0;
  bool running = false;
};

// One lock serves all queues, because a task can wait for any of them.
struct Schedule {
  std::mutex mutex;
  std::condition_variable progress;
};
using ScheduleLock = std::unique_lock<std::mutex>;

Schedule& GetSchedule();
// Reached, or never to be.
bool Settled(const Point& point);
// Drops the lock while the task runs.
void RunNext(QueueState& queue, ScheduleLock& lock);

// These stand in for the queues' threads under SIMGPU_PACE.
void PaceNewTask(const std::shared_ptr<QueueState>& queue, ScheduleLock& lock);
void PaceUntil(std::span<const Point> points, ScheduleLock& lock);

}  // namespace gpuguard::sim

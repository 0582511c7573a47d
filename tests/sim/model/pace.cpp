#include "tests/sim/model/pace.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>
#include <utility>

#include "tests/sim/model/options.h"
#include "tests/sim/model/queue_state.h"

namespace gpuguard::sim {
namespace {

using QueuePointer = std::shared_ptr<QueueState>;

// Under the schedule's lock.
struct Pacing {
  std::vector<QueuePointer> busy;
  std::mt19937_64 random{GetOptions().seed};
};

std::atomic<bool> jitters;

Pacing& GetPacing() {
  static auto& pacing = *new Pacing;
  return pacing;
}

uint64_t Below(uint64_t limit) { return GetPacing().random() % limit; }

// What keeps the queue's next task from running, or null.
const Point* Obstacle(const QueueState& queue) {
  const std::vector<Point>& after = queue.tasks.front().after;
  const auto found = std::ranges::find_if_not(after, Settled);
  return queue.engine->halted || found == after.end() ? nullptr : &*found;
}

bool Ready(const QueuePointer& queue) { return !queue->running && Obstacle(*queue) == nullptr; }

// The list keeps a queue alive for as long as it runs.
void Step(QueueState& queue, ScheduleLock& lock) {
  queue.running = true;
  RunNext(queue, lock);
  queue.running = false;
  if (!queue.tasks.empty()) return;
  std::erase_if(GetPacing().busy, [&](const QueuePointer& busy) { return busy.get() == &queue; });
}

void Drift(ScheduleLock& lock) {
  for (uint64_t turns = (*GetOptions().pace + Below(100)) / 100; turns != 0; --turns) {
    QueuePointer chosen;
    uint64_t total = 0;
    for (const QueuePointer& queue : GetPacing().busy) {
      if (queue->speed == 0 || !Ready(queue)) continue;
      total += queue->speed;
      if (Below(total) < queue->speed) chosen = queue;
    }
    if (!chosen) return;
    Step(*chosen, lock);
  }
}

// Runs one task that one of the points needs. False if they need none, or another thread has it.
bool Advance(std::span<const Point> points, ScheduleLock& lock) {
  const size_t first = Below(std::max<size_t>(points.size(), 1));
  for (size_t i = 0; i < points.size(); ++i) {
    const Point* point = &points[(first + i) % points.size()];
    if (Settled(*point)) continue;
    while (!point->queue->running && !Ready(point->queue)) point = Obstacle(*point->queue);
    if (point->queue->running) continue;
    Step(*point->queue, lock);
    Drift(lock);
    return true;
  }
  return false;
}

}  // namespace

void PaceNewTask(const QueuePointer& queue, ScheduleLock& lock) {
  constexpr uint64_t kSpeeds[] = {0, 1, 4, 16};
  if (!std::exchange(queue->started, true)) queue->speed = kSpeeds[Below(std::size(kSpeeds))];
  std::vector<QueuePointer>& busy = GetPacing().busy;
  if (std::ranges::count(busy, queue) == 0) busy.push_back(queue);
  Drift(lock);
}

void PaceUntil(std::span<const Point> points, ScheduleLock& lock) {
  while (!std::ranges::all_of(points, Settled)) {
    if (!Advance(points, lock)) GetSchedule().progress.wait(lock);
  }
}

void Drift() {
  if (!GetOptions().pace) return;
  ScheduleLock lock(GetSchedule().mutex);
  Drift(lock);
}

void Nudge(std::span<const Point> points) {
  if (!GetOptions().pace) return;
  ScheduleLock lock(GetSchedule().mutex);
  if (Below(4) == 0) return;
  while (Advance(points, lock)) {
  }
}

void FinishEverything() {
  ScheduleLock lock(GetSchedule().mutex);
  std::vector<Point> points;
  for (const QueuePointer& queue : GetPacing().busy) points.push_back({queue, queue->pushed});
  PaceUntil(points, lock);
}

void SetJitter(bool on) { jitters = on; }

void Jitter() {
  if (!jitters) return;
  ScheduleLock lock(GetSchedule().mutex);
  const bool sleeps = Below(4) == 0;
  lock.unlock();
  if (sleeps) std::this_thread::sleep_for(std::chrono::microseconds(10));
}

}  // namespace gpuguard::sim

// In-order queues of work, each run by a thread of its own unless pace.h says otherwise. Every
// function is thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace gpuguard::sim {

// Queues that fail together. After the first error, no work of theirs completes.
struct Engine {
  mutable std::atomic<int> error = 0;  // Work sets it alone to make a fault late.
  std::atomic<bool> halted = false;
};

// Returns 0, or the vendor's error code, which halts the engine.
using Work = std::function<int(const Engine&)>;

struct QueueState;

// The moment when a queue has completed `count` tasks. A default Point has always been reached.
struct Point {
  std::shared_ptr<QueueState> queue;
  uint64_t count = 0;
};

struct Task {
  std::vector<Point> after;
  Work work;  // May be empty.
  bool runs_when_halted = false;
};

// Work that is still queued outlives this object.
class Queue {
 public:
  explicit Queue(std::shared_ptr<Engine> engine);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  Point Push(Task task);
  Point Tail() const;

 private:
  std::shared_ptr<QueueState> state_;
};

bool Reached(const Point& point);
// Blocks until each point is reached, or can no longer be.
void Await(std::span<const Point> points);

}  // namespace gpuguard::sim

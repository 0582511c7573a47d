#include "tests/sim/model/queue.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "tests/sim/model/diagnostics.h"
#include "tests/sim/model/options.h"
#include "tests/sim/model/queue_state.h"

namespace gpuguard::sim {

namespace {

constexpr size_t kWorkerStackBytes = 2 << 20;

void Halt(Engine& engine, int error) {
  if (engine.halted) return;
  engine.error = error;
  engine.halted = true;
}

void* Serve(void* argument) {
  const std::unique_ptr<std::shared_ptr<QueueState>> owner(
      static_cast<std::shared_ptr<QueueState>*>(argument));
  QueueState& queue = **owner;
  std::unique_lock lock(GetSchedule().mutex);
  for (;;) {
    queue.arrival.wait(lock, [&] { return queue.closed || !queue.tasks.empty(); });
    if (queue.tasks.empty()) return nullptr;
    RunNext(queue, lock);
  }
}

// The worker must not take signals that are meant for the host's threads.
void StartWorker(const std::shared_ptr<QueueState>& queue) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kWorkerStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t worker{};
  if (pthread_create(&worker, &attributes, Serve, new std::shared_ptr(queue)) != 0) {
    Fail("cannot start a thread for a queue");
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

Schedule& GetSchedule() {
  static auto& schedule = *new Schedule;
  return schedule;
}

bool Settled(const Point& point) { return Reached(point) || point.queue->engine->halted; }

void RunNext(QueueState& queue, ScheduleLock& lock) {
  Engine& engine = *queue.engine;
  Task task = std::move(queue.tasks.front());
  queue.tasks.pop_front();
  for (const Point& point : task.after) {
    GetSchedule().progress.wait(lock, [&] { return engine.halted || Settled(point); });
    if (!Reached(point)) Halt(engine, point.queue->engine->error);
  }
  lock.unlock();
  const bool runs = task.work && (!engine.halted || task.runs_when_halted);
  const int error = runs ? task.work(engine) : 0;
  task = {};
  lock.lock();
  if (error != 0) Halt(engine, error);
  if (!engine.halted) ++queue.completed;
  GetSchedule().progress.notify_all();
}

Queue::Queue(std::shared_ptr<Engine> engine) : state_(std::make_shared<QueueState>()) {
  state_->engine = std::move(engine);
}

Queue::~Queue() {
  const std::lock_guard lock(GetSchedule().mutex);
  state_->closed = true;
  state_->arrival.notify_one();
}

Point Queue::Push(Task task) {
  std::erase_if(task.after, Reached);
  if (!task.work && task.after.empty()) return Tail();
  std::unique_lock lock(GetSchedule().mutex);
  state_->tasks.push_back(std::move(task));
  Point end{state_, ++state_->pushed};
  if (GetOptions().pace) {
    PaceNewTask(state_, lock);
  } else if (!std::exchange(state_->started, true)) {
    StartWorker(state_);
  }
  state_->arrival.notify_one();
  return end;
}

Point Queue::Tail() const { return {state_, state_->pushed}; }

bool Reached(const Point& point) {
  return point.count == 0 || point.queue->completed >= point.count;
}

void Await(std::span<const Point> points) {
  std::unique_lock lock(GetSchedule().mutex);
  if (GetOptions().pace) PaceUntil(points, lock);
  GetSchedule().progress.wait(lock, [&] { return std::ranges::all_of(points, Settled); });
}

}  // namespace gpuguard::sim

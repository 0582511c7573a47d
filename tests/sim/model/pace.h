// With SIMGPU_PACE, queues have no threads. The host's threads run their tasks, in an order that
// SIMGPU_SEED chooses, and a wait runs little more than it must. So a claim that work has finished,
// which a fast GPU would make true by luck, is found out. Without the variable these do nothing.
#pragma once

#include <span>

#include "tests/sim/model/queue.h"

namespace gpuguard::sim {

// Gives the queues some turns.
void Drift();
// For a query: may run what the points need, so that a polling loop ends.
void Nudge(std::span<const Point> points);
// Runs all that is queued, without a call that the host or its tools could see.
void FinishEverything();

// While it is on, Jitter sometimes sleeps, so that the calls of several threads overlap.
void SetJitter(bool on);
void Jitter();

}  // namespace gpuguard::sim

// What an executable graph holds: a copy of a graph's nodes, which outlives the graph.
#pragma once

#include "tests/sim/driver/graph.h"

namespace gpuguard::sim {

struct Plan {
  struct Step {
    CUgraphNode node = nullptr;  // May be gone.
    uint64_t id = 0;
    Operation operation = {};
    bool enabled = true;
    std::vector<size_t> dependencies = {};
    std::vector<uint64_t> annotations = {};  // One for each dependency.
    std::vector<size_t> dependents = {};
    std::vector<Plan> children = {};
    size_t taken = 0;
  };

  std::vector<Step> steps;
};

// Refuses a graph whose edges form a cycle.
Plan PlanOf(const Graph& graph);

// Runs the steps one at a time. Which of those that are ready goes next follows from `seed`.
Work WorkOf(std::shared_ptr<const Plan> plan, uint64_t seed);

// Gives `plan` the parameters of `update`. After a failure, some steps may have them.
CUgraphExecUpdateResultInfo Update(Plan& plan, const Plan& update);
bool MayReplace(const Operation& before, const Operation& after);

}  // namespace gpuguard::sim

#include "tests/sim/driver/plan.h"

#include <algorithm>
#include <random>

#include "tests/sim/model/breaks.h"
#include "tests/sim/model/pace.h"

namespace gpuguard::sim {
namespace {

// One pass through a plan. The steps of a child graph mingle with those of its parent.
class Pass {
 public:
  explicit Pass(const Plan& plan) : plan_(&plan), left_(plan.steps.size()) {
    for (const Plan::Step& step : plan.steps) {
      if (step.dependencies.empty()) ready_.push_back(waiting_.size());
      waiting_.push_back(step.dependencies.size());
    }
  }

  bool stopped() const { return ready_.empty(); }
  bool complete() const { return left_ == 0; }

  // Returns the step whose turn it is, or null for a turn in which nothing runs.
  const Plan::Step* Next(std::mt19937_64& random) {
    std::swap(ready_[random() % ready_.size()], ready_.back());
    const size_t index = ready_.back();
    const Plan::Step& step = plan_->steps[index];
    if (step.taken < step.children.size()) {
      auto& child = children_[index];
      if (!child) child = std::make_unique<Pass>(step.children[step.taken]);
      if (!child->stopped()) return child->Next(random);
    }
    ready_.pop_back();
    --left_;
    for (const size_t next : step.dependents) {
      if (--waiting_[next] == 0) ready_.push_back(next);
    }
    return step.enabled && step.operation.work ? &step : nullptr;
  }

 private:
  const Plan* plan_;
  size_t left_;
  std::vector<size_t> waiting_;
  std::vector<size_t> ready_;
  std::map<size_t, std::unique_ptr<Pass>> children_;
};

bool HasWork(const Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const Plan::Step& step) {
    return step.operation.work || std::ranges::any_of(step.children, HasWork);
  });
}

std::vector<size_t> ExitsOf(const Plan& plan) {
  std::vector<size_t> exits;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (plan.steps[i].dependents.empty()) exits.push_back(i);
  }
  return exits;
}

CUgraphExecUpdateResultInfo Reshaped(CUgraphNode node = nullptr, CUgraphNode from = nullptr) {
  return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node, from};
}

CUgraphExecUpdateResultInfo UpdateStep(Plan::Step& step, const Plan::Step& update) {
  if (step.operation.type != update.operation.type) {
    return {CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, update.node, nullptr};
  }
  if (!MayReplace(step.operation, update.operation) ||
      step.children.size() != update.children.size()) {
    return {step.operation.kernel ? CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE
                                  : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED,
            update.node, nullptr};
  }
  for (size_t i = 0; i < step.children.size(); ++i) {
    const auto info = Update(step.children[i], update.children[i]);
    if (info.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return info;
  }
  step.operation = update.operation;
  step.taken = update.taken;
  return {};
}

CUgraphExecUpdateResultInfo UpdateByAge(Plan& plan, const Plan& update) {
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const auto info = UpdateStep(plan.steps[i], update.steps[i]);
    if (info.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return info;
  }
  return {};
}

}  // namespace

Plan PlanOf(const Graph& graph) {
  Plan plan;
  std::map<CUgraphNode, size_t> places;
  for (CUgraphNode node : graph.nodes) {
    places[node] = plan.steps.size();
    plan.steps.push_back(
        {.node = node, .id = node->id, .operation = node->operation, .taken = node->taken});
  }
  for (Plan::Step& step : plan.steps) {
    for (const Edge& edge : step.node->dependencies) {
      step.dependencies.push_back(places[edge.from]);
      step.annotations.push_back(edge.annotation());
      plan.steps[places[edge.from]].dependents.push_back(places[step.node]);
    }
    for (CUgraph child : step.node->children) step.children.push_back(PlanOf(*child));
  }
  Pass trial(plan);
  for (std::mt19937_64 random; !trial.stopped();) trial.Next(random);
  Require(trial.complete());
  return plan;
}

Work WorkOf(std::shared_ptr<const Plan> plan, uint64_t seed) {
  if (!HasWork(*plan)) return {};
  return [plan = std::move(plan), seed](const Engine& engine) {
    std::mt19937_64 random(seed);
    int error = 0;
    for (Pass pass(*plan); !pass.stopped() && error == 0 && !engine.halted;) {
      if (const Plan::Step* step = pass.Next(random)) error = step->operation.work(engine);
      if (error == 0) Drift();
    }
    return error;
  };
}

// As the programming guide says: exit nodes pair in the order of their making, and the others by
// the order of the edges that lead from them.
CUgraphExecUpdateResultInfo Update(Plan& plan, const Plan& update) {
  if (plan.steps.size() != update.steps.size()) return Reshaped();
  if (Broken(Break::kPairingByAge)) return UpdateByAge(plan, update);
  const std::vector<size_t> exits = ExitsOf(plan);
  std::vector<size_t> pending = ExitsOf(update);
  if (exits.size() != pending.size()) return Reshaped(update.steps[pending.back()].node);
  std::map<size_t, size_t> partners;  // Of the update's steps.
  std::set<size_t> paired;
  for (size_t i = 0; i < exits.size(); ++i) partners[pending[i]] = exits[i];
  while (!pending.empty()) {
    const Plan::Step& after = update.steps[pending.back()];
    Plan::Step& before = plan.steps[partners[pending.back()]];
    pending.pop_back();
    if (before.annotations != after.annotations) return Reshaped(after.node);
    for (size_t i = 0; i < after.dependencies.size(); ++i) {
      const size_t wanted = before.dependencies[i];
      const auto [pair, fresh] = partners.emplace(after.dependencies[i], wanted);
      if (fresh ? !paired.insert(wanted).second : pair->second != wanted) {
        return Reshaped(after.node, update.steps[pair->first].node);
      }
      if (fresh) pending.push_back(pair->first);
    }
    const auto info = UpdateStep(before, after);
    if (info.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return info;
  }
  return {};
}

bool MayReplace(const Operation& before, const Operation& after) {
  if (before.type != after.type) return false;
  if (before.kernel) return before.kernel->node.ctx == after.kernel->node.ctx;
  if (!before.set) return true;
  if (before.set->on_host && Broken(Break::kFixedSetNodes)) return false;
  const CUDA_MEMSET_NODE_PARAMS& old = before.set->node;
  const CUDA_MEMSET_NODE_PARAMS& now = after.set->node;
  return before.set->device == after.set->device && before.set->on_host == after.set->on_host &&
         old.height == now.height &&
         (old.height == 1 ||
          (old.width == now.width && old.pitch == now.pitch && old.elementSize == now.elementSize));
}

}  // namespace gpuguard::sim

#include "log/launcher.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"
#include "base/values.h"
#include "log/runs.h"

namespace gpuguard::log {
namespace {

struct Launcher {
  std::string_view name;
  const char* rank;
  const char* size;
  const char* job;
  const char* older_job = nullptr;
};

constexpr std::string_view kKubernetes = "Kubernetes";

// A process inherits the variables of every launcher above it, so the innermost comes first.
constexpr Launcher kLaunchers[] = {
    {"", "RANK", "WORLD_SIZE", nullptr},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE",
     "OMPI_MCA_ess_base_jobid"},
    {"PMIx", "PMIX_RANK", nullptr, "PMIX_NAMESPACE"},
    {"PMI", "PMI_RANK", "PMI_SIZE", "PMI_JOBID", "PMI_KVSNAME"},
    {"MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MPIRUN_ID"},
    {"PALS", "PALS_RANKID", nullptr, "PALS_APID"},
    {"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_JOB_ID"},
    {"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"},
    {kKubernetes, "JOB_COMPLETION_INDEX", nullptr, nullptr},
};

class Variables {
 public:
  explicit Variables(const std::function<const char*(const char*)>& get) : get_(get) {}

  // The first that is set.
  std::string Text(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      const char* value = name != nullptr ? get_(name) : nullptr;
      if (value != nullptr && !Trim(value).empty()) return Shorten(Trim(value), 200);
    }
    return {};
  }

  std::optional<int32_t> Number(const char* name) const {
    const auto number = ParseWhole(Text({name}));
    if (!number || *number > INT32_MAX) return std::nullopt;
    return static_cast<int32_t>(*number);
  }

 private:
  const std::function<const char*(const char*)>& get_;
};

// Without --rdzv-id, torchrun calls every job "none". Where the ranks meet then tells jobs apart.
std::string TorchJob(const Variables& variables, std::string_view host) {
  std::string id = variables.Text({"TORCHELASTIC_RUN_ID"});
  if (!id.empty() && id != "none") return id;
  const std::string address = variables.Text({"MASTER_ADDR"});
  if (address.empty()) return {};
  const auto size = variables.Number("WORLD_SIZE");
  const bool one_host = size && size == variables.Number("LOCAL_WORLD_SIZE");
  const bool loopback = StartsWithAny(address, {"127.", "localhost", "::1"});
  return Cat(one_host && loopback ? host : address, ':', variables.Text({"MASTER_PORT"}));
}

// An outer launcher's size counts only if it numbers this process the same: srun counts torchrun's
// agents, and not their workers.
uint32_t WorldSize(const Variables& variables, std::span<const Launcher> launchers, int32_t rank) {
  for (const Launcher& launcher : launchers) {
    if (variables.Number(launcher.rank) != rank) continue;
    if (const auto size = variables.Number(launcher.size); size > rank) return *size;
  }
  // A batch script is task 0 of no step, and has the count of tasks that it may never start.
  const bool in_step = rank != 0 || !variables.Text({"SLURM_STEP_ID"}).empty();
  const auto tasks = variables.Number("SLURM_NTASKS");
  return in_step && variables.Number("SLURM_PROCID") == rank && tasks > rank ? *tasks : 0;
}

// An indexed pod's host name is JOB-INDEX, and the pod's own name has five more letters.
std::string KubernetesJob(const Variables& variables, std::string_view host) {
  constexpr size_t kRandomEnd = std::string_view("-abcde").size();
  const auto index = variables.Number("JOB_COMPLETION_INDEX");
  if (!index) return {};
  const std::string suffix = Cat('-', *index);
  const std::string variable = variables.Text({"HOSTNAME"});
  for (std::string_view name : {host, std::string_view(variable)}) {
    name = name.substr(0, name.find('.'));
    if (!name.ends_with(suffix) && name.size() > kRandomEnd) name.remove_suffix(kRandomEnd);
    if (name.ends_with(suffix)) return std::string(name.substr(0, name.size() - suffix.size()));
  }
  return {};
}

// Whether the launcher's task has started workers of its own, as Lightning does. They all inherit
// its rank. Scripts also set LOCAL_RANK in tasks that are the workers themselves.
bool TaskHasWorkers(const Variables& variables, const Placement& task) {
  const auto local = variables.Number("LOCAL_RANK");
  if (!local && !variables.Number("NODE_RANK")) return false;
  if (task.launcher == kKubernetes || (task.rank <= 0 && task.world_size <= 1)) return true;
  if (task.world_size == 0) return false;
  if (const auto size = variables.Number("WORLD_SIZE")) return *size > int64_t{task.world_size};
  return local > 0 && variables.Number("SLURM_LOCALID") == 0;
}

void PlaceWorker(const Variables& variables, Placement& place) {
  const int32_t local = variables.Number("LOCAL_RANK").value_or(0);
  const int32_t node =
      variables.Number("NODE_RANK")
          .value_or(variables.Number("GROUP_RANK").value_or(std::max(place.rank, 0)));
  const int64_t size = variables.Number("WORLD_SIZE").value_or(0);
  const int64_t nodes =
      place.world_size > 1 && node == place.rank
          ? place.world_size
          : variables.Number("NNODES").value_or(variables.Number("SLURM_NNODES").value_or(0));
  int64_t per_node = variables.Number("LOCAL_WORLD_SIZE").value_or(0);
  // With one mpirun for each node, its tasks are that node's workers.
  if (const int tasks = variables.Number("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(0);
      per_node <= local && tasks > 1) {
    per_node = tasks;
  }
  if (per_node <= local && nodes > node && size % nodes == 0) per_node = size / nodes;
  if (per_node <= local) per_node = WorkersPerNode(size, node, local).value_or(0);
  const int64_t rank = node * per_node + local;
  const bool known = (node == 0 || per_node > local) && rank <= INT32_MAX;
  place.rank = known ? static_cast<int32_t>(rank) : -1;
  place.world_size = size > rank ? size : 0;
  place.node_rank = node;
  place.local_rank = local;
}

}  // namespace

Placement FindPlacement(const std::function<const char*(const char*)>& variable,
                        std::string_view host) {
  const Variables variables(variable);
  const auto* inner = std::ranges::find_if(kLaunchers, [&](const Launcher& launcher) {
    return variables.Number(launcher.rank).has_value();
  });
  const std::span<const Launcher> launchers(inner, std::end(kLaunchers));
  Placement place;
  if (!launchers.empty()) {
    place.launcher = inner->name;
    place.rank = variables.Number(inner->rank).value_or(-1);
    place.world_size = WorldSize(variables, launchers, place.rank);
  }
  // No worker's own RANK is below its LOCAL_RANK.
  const int32_t local = variables.Number("LOCAL_RANK").value_or(0);
  const bool inherits_rank = inner == kLaunchers && variables.Number("NODE_RANK") &&
                             place.rank < local && local < int64_t{place.world_size};
  if (inherits_rank) place.world_size = 0;
  if (inherits_rank || (inner != kLaunchers && TaskHasWorkers(variables, place))) {
    PlaceWorker(variables, place);
  } else if (launchers.empty()) {
    return {};
  } else if (const auto size = variables.Number("WORLD_SIZE");
             place.launcher == kKubernetes && size > place.rank) {
    place.world_size = *size;
  }

  place.restarts = variables.Number("SLURM_RESTART_COUNT").value_or(0);
  // Beneath another launcher, the first worker may have used the GPU before it set MASTER_ADDR.
  if (inner == kLaunchers || launchers.empty()) place.job = TorchJob(variables, host);
  if (inner == kLaunchers) {
    if (!variables.Text({"TORCHELASTIC_RUN_ID"}).empty()) place.launcher = "torchrun";
    place.restarts += variables.Number("TORCHELASTIC_RESTART_COUNT").value_or(0);
  }
  for (const Launcher& launcher : launchers) {
    if (place.job.empty()) place.job = variables.Text({launcher.job, launcher.older_job});
  }
  if (place.job.empty()) place.job = KubernetesJob(variables, host);
  const std::string batch = variables.Text({"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"});
  if (!batch.empty()) place.job = Cat(batch, place.job.empty() ? "" : ".", place.job);
  return place;
}

}  // namespace gpuguard::log

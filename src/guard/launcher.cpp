#include "guard/launcher.h"

#include <algorithm>
#include <optional>
#include <span>

#include "guard/values.h"
#include "support/text.h"

namespace gpuguard::guard {
namespace {

struct Launcher {
  std::string_view name;
  const char* rank;
  const char* size;
  const char* job;
  const char* older_job = nullptr;
};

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

}  // namespace

Placement FindPlacement(const std::function<const char*(const char*)>& variable,
                        std::string_view host) {
  const Variables variables(variable);
  const auto* inner = std::ranges::find_if(kLaunchers, [&](const Launcher& launcher) {
    return variables.Number(launcher.rank).has_value();
  });
  const std::span<const Launcher> launchers(inner, std::end(kLaunchers));
  if (launchers.empty()) return {};

  Placement place{inner->name, {}, variables.Number(inner->rank).value_or(-1)};
  place.world_size = WorldSize(variables, launchers, place.rank);
  place.restarts = variables.Number("SLURM_RESTART_COUNT").value_or(0);
  if (inner == kLaunchers) {
    place.job = TorchJob(variables, host);
    if (!variables.Text({"TORCHELASTIC_RUN_ID"}).empty()) place.launcher = "torchrun";
    place.restarts += variables.Number("TORCHELASTIC_RESTART_COUNT").value_or(0);
  }
  for (const Launcher& launcher : launchers) {
    if (place.job.empty()) place.job = variables.Text({launcher.job, launcher.older_job});
  }
  const std::string batch = variables.Text({"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"});
  if (!batch.empty()) place.job = Cat(batch, place.job.empty() ? "" : ".", place.job);
  return place;
}

}  // namespace gpuguard::guard

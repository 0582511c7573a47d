// Stands in for ROCm 7's HIP, which no package source of ours has. It has only what its source says
// of faults: it claims one and returns it from every call, unless a core file is wanted.

#include <hsa/hsa_ext_amd.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static _Atomic int gpu_error;

static hsa_status_t OnEvent(const hsa_amd_event_t* event, void* data) {
  (void)event;
  (void)data;
  struct rlimit core;
  const char* skip_abort = getenv("HIP_SKIP_ABORT_ON_GPU_ERROR");
  getrlimit(RLIMIT_CORE, &core);
  if (core.rlim_cur != 0 || (skip_abort != NULL && *skip_abort == '0')) return HSA_STATUS_ERROR;
  gpu_error = 700;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t KeepAgent(hsa_agent_t agent, void* out) {
  *(hsa_agent_t*)out = agent;
  return HSA_STATUS_SUCCESS;
}

int hipInit(unsigned flags) {
  return flags != 0 || hsa_init() || hsa_amd_register_system_event_handler(OnEvent, NULL);
}

int hipRuntimeGetVersion(int* version) {
  *version = 70200000;
  return gpu_error;
}

int hipGetDevice(int* device) {
  *device = 0;
  return gpu_error;
}

int hipPeekAtLastError(void) { return gpu_error; }

int hipMemcpyDtoD(void* to, void* from, size_t bytes) {
  hsa_agent_t gpu;
  hsa_signal_t done;
  hsa_iterate_agents(KeepAgent, &gpu);
  hsa_signal_create(1, 0, NULL, &done);
  hsa_amd_memory_async_copy(to, gpu, from, gpu, bytes, 0, NULL, done);
  while (hsa_signal_load_relaxed(done) != 0 && gpu_error == 0) usleep(100);
  return gpu_error;
}

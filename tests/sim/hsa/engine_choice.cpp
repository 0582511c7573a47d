// Newer versions of ROCm let the caller choose a copy engine. hsa_ext_amd.h is left out, since it
// declares these only in those versions, and with a type that the earlier ones lack.
#include <hsa/hsa.h>

extern "C" {

hsa_status_t hsa_amd_memory_async_copy(void*, hsa_agent_t, const void*, hsa_agent_t, size_t,
                                       uint32_t, const hsa_signal_t*, hsa_signal_t);

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t, uint32_t* free_engines) {
  *free_engines = 0b11;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void* to, hsa_agent_t to_agent, const void* from,
                                                 hsa_agent_t from_agent, size_t size,
                                                 uint32_t count, const hsa_signal_t* dependencies,
                                                 hsa_signal_t completion, uint32_t, bool) {
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, count, dependencies,
                                   completion);
}

}  // extern "C"

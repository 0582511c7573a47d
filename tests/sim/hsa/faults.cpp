#include "tests/sim/hsa/faults.h"

#include <hsa/hsa_ext_amd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "tests/sim/hsa/handles.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/memory.h"

namespace gpuguard::sim::hsa {
namespace {

struct EventHandler {
  hsa_amd_system_event_callback_t function;
  void* data;
};

std::mutex handlers_mutex;

std::vector<EventHandler>& Handlers() {
  static auto& handlers = *new std::vector<EventHandler>;
  return handlers;
}

bool IsClaimed(const hsa_amd_event_t& event) {
  std::unique_lock lock(handlers_mutex);
  const std::vector<EventHandler> handlers = Handlers();
  lock.unlock();
  bool claimed = false;
  for (const EventHandler& handler : handlers) {
    claimed |= handler.function(&event, handler.data) == HSA_STATUS_SUCCESS;
  }
  return claimed;
}

const char* TextOf(uint32_t reason) {
  if (reason == HSA_AMD_MEMORY_FAULT_DRAMECC) return "DRAM ECC failure";
  return reason == HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT
             ? "Page not present or supervisor privilege"
             : "Generic hang recovery";
}

}  // namespace

void ReportMemoryFault(int device, uintptr_t address, uint32_t reason) {
  // The hardware reports only the page.
  const uintptr_t page = Broken(Break::kWrongAddress) ? 0 : address / kPageSize * kPageSize;
  hsa_amd_event_t event{};
  event.event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT;
  event.memory_fault = {AgentOf(device), page, reason};
  if (IsClaimed(event) && !Broken(Break::kUnclaimedFaults)) return;
  std::fprintf(stderr,
               "Memory access fault by GPU node-%u (Agent handle: %#" PRIx64
               ") on address %p. Reason: %s.\n",
               NodeOf(device), AgentOf(device).handle, reinterpret_cast<void*>(page),
               TextOf(reason));
  std::abort();
}

bool CheckAccess(int device, uintptr_t address, size_t size) {
  while (size != 0) {
    const Range range = Reachable(device, address);
    if (range.Holds(address, size)) break;
    if (!range.Holds(address, 1)) {
      ReportMemoryFault(device, address);
      return false;
    }
    size -= range.end - address;
    address = range.end;
  }
  return true;
}

extern "C" hsa_status_t hsa_amd_register_system_event_handler(
    hsa_amd_system_event_callback_t function, void* data) {
  const std::lock_guard lock(handlers_mutex);
  Handlers().push_back({function, data});
  return HSA_STATUS_SUCCESS;
}

}  // namespace gpuguard::sim::hsa

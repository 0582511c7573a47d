// Queues, each with a thread that takes the place of the GPU's packet processor.
#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <bit>
#include <cstdio>
#include <thread>
#include <vector>

#include "tests/sim/hsa/executables.h"
#include "tests/sim/hsa/faults.h"
#include "tests/sim/hsa/handles.h"
#include "tests/sim/hsa/pinning.h"
#include "tests/sim/hsa/runtime_kernels.h"
#include "tests/sim/hsa/signals.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim::hsa {
namespace {

using ErrorCallback = void (*)(hsa_status_t, hsa_queue_t*, void*);

union alignas(64) Packet {
  uint16_t header = HSA_PACKET_TYPE_INVALID;
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
};

unsigned Blocks(uint32_t threads, uint16_t block) {
  if (block == 0 || threads % block != 0) Fail("a grid of partial blocks is not implemented");
  return threads / block;
}

uint32_t ReasonFor(int requested_code) {
  if (requested_code == 214) return HSA_AMD_MEMORY_FAULT_DRAMECC;
  if (requested_code == 702) return HSA_AMD_MEMORY_FAULT_HANG;
  return HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT;
}

// Any aligned word may be a pointer, since the members of a structure are not described.
void TranslatePointers(std::vector<std::byte>& arguments) {
  uintptr_t word = 0;
  for (size_t at = 0; at + sizeof word <= arguments.size(); at += sizeof word) {
    std::memcpy(&word, &arguments[at], sizeof word);
    word = ToHostAddress(word);
    std::memcpy(&arguments[at], &word, sizeof word);
  }
}

Launch LaunchOf(const hsa_kernel_dispatch_packet_t& packet, const LoadedKernel& kernel,
                const Kernel& model, int device) {
  Launch launch;
  launch.device = device;
  if (!model.has_twin()) return launch;
  launch.block = {packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z};
  launch.grid = {Blocks(packet.grid_size_x, packet.workgroup_size_x),
                 Blocks(packet.grid_size_y, packet.workgroup_size_y),
                 Blocks(packet.grid_size_z, packet.workgroup_size_z)};
  if (kernel.parameters.size() != model.parameters().size()) {
    Fail("the parameters of %s differ from its twin's", kernel.name.c_str());
  }
  std::vector<void*> arguments;
  arguments.reserve(kernel.parameters.size());
  for (const Parameter& parameter : kernel.parameters) {
    arguments.push_back(static_cast<std::byte*>(packet.kernarg_address) + parameter.offset);
  }
  launch.arguments = model.Pack(arguments.data());
  TranslatePointers(launch.arguments);
  return launch;
}

class Queue : public hsa_queue_t {
 public:
  Queue(int device, uint32_t packets, hsa_queue_type32_t kind, ErrorCallback on_error, void* data)
      : hsa_queue_t{}, device_(device), on_error_(on_error), data_(data), ring_(packets) {
    static std::atomic<uint64_t> next_id;
    id = next_id++;
    type = kind;
    features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
    base_address = ring_.data();
    size = packets;
    hsa_signal_create(0, 0, nullptr, &doorbell_signal);
    processor_ = std::thread(&Queue::Process, this);
  }

  ~Queue() {
    Stop();
    processor_.join();
    hsa_signal_destroy(doorbell_signal);
  }

  void Stop() {
    stop_ = true;
    WakeWaiters();
  }

  static const Queue& Of(const hsa_queue_t* queue) { return *static_cast<const Queue*>(queue); }

  // The interface changes these through a pointer to const.
  mutable std::atomic<uint64_t> write_index;
  std::atomic<uint64_t> read_index;

 private:
  // One packet at a time, as if each had its barrier bit set. After a fault, none completes.
  void Process() {
    while (true) {
      Packet& slot = ring_[read_index % size];
      const std::atomic_ref header(slot.header);
      WaitUntil([&] { return stop_ || (header & 0xff) != HSA_PACKET_TYPE_INVALID; });
      if (stop_) return;
      const Packet packet = slot;
      header = HSA_PACKET_TYPE_INVALID;
      ++read_index;
      const uint64_t started = Now();
      if (!Execute(packet) || stop_) return;
      // Every kind of packet has its signal in the same place.
      Complete(packet.dispatch.completion_signal, started);
    }
  }

  bool Execute(const Packet& packet) {
    switch (const int kind = packet.header & 0xff) {
      case HSA_PACKET_TYPE_KERNEL_DISPATCH:
        return Dispatch(packet.dispatch);
      case HSA_PACKET_TYPE_BARRIER_AND:
        for (const hsa_signal_t signal : packet.barrier.dep_signal) {
          WaitUntil([&] { return stop_ || signal.handle == 0 || Load(signal) == 0; });
        }
        return true;
      default:
        Fail("HSA packets of type %d are not implemented", kind);
    }
  }

  bool Dispatch(const hsa_kernel_dispatch_packet_t& packet) {
    const std::shared_ptr<const LoadedKernel> kernel = FindKernel(packet.kernel_object);
    if (kernel == nullptr) Fail("a kernel was dispatched that is not loaded");
    const std::optional<Kernel>& model = kernel->model;
    Outcome outcome;
    if (model) {
      outcome = model->Run(LaunchOf(packet, *kernel, *model, device_), stop_);
    } else if (!RunRuntimeKernel(*kernel, device_, static_cast<std::byte*>(packet.kernarg_address),
                                 stop_)) {
      return false;
    }
    if (Broken(Break::kLateFaults)) std::swap(outcome, late_);
    const int code = outcome.requested ? GetOptions().fault_code : 0;
    switch (code == 710 || code == 719 ? Fault::kTrap : outcome.fault) {
      case Fault::kNone:
        return true;
      case Fault::kIllegalAddress:
        ReportMemoryFault(device_, outcome.address, ReasonFor(code));
        break;
      case Fault::kAssert:
      case Fault::kTrap:
        if (!outcome.message.empty()) std::fputs(outcome.message.c_str(), stderr);
        if (on_error_ == nullptr) Fail("%s trapped", kernel->name.c_str());
        on_error_(HSA_STATUS_ERROR_EXCEPTION, this, data_);
        break;
      case Fault::kMisalignedAddress:
        Fail("%s made a misaligned access, which a twin cannot carry out", kernel->name.c_str());
    }
    return false;
  }

  int device_;
  ErrorCallback on_error_;
  void* data_;
  std::vector<Packet> ring_;
  Outcome late_;
  std::atomic<bool> stop_;
  std::thread processor_;
};

}  // namespace

extern "C" {

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              ErrorCallback on_error, void* data, uint32_t, uint32_t,
                              hsa_queue_t** queue) {
  if (!std::has_single_bit(size) || queue == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (DeviceOf(agent) == kHost) return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
  *queue = new Queue(DeviceOf(agent), size, type, on_error, data);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  if (queue == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  delete &Queue::Of(queue);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_inactivate(hsa_queue_t* queue) {
  if (queue == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  static_cast<Queue*>(queue)->Stop();
  return HSA_STATUS_SUCCESS;
}

// Every queue has a thread to itself, so there is nothing to share out.
hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t*, hsa_amd_queue_priority_t) {
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t count) {
  return Queue::Of(queue).write_index.fetch_add(count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  return Queue::Of(queue).write_index;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) {
  return Queue::Of(queue).read_index;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  return Queue::Of(queue).read_index;
}

}  // extern "C"
}  // namespace gpuguard::sim::hsa

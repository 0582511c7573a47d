// One kernel among several faults, and only what it was given sets it apart.

#include <thread>
#include <vector>

#include "gpu.h"

struct Job {
  int count;
  int* in;
  int* out;
};

struct Table {
  int entries[1100];
};

__global__ void before(int* data) { data[threadIdx.x] = 1; }
__global__ void after(int* data, int* optional) { data[threadIdx.x] += optional ? *optional : 1; }
__global__ void gather(int* data, int stride) { data[blockIdx.x * stride] = 2; }
__global__ void run_job(Job job) { job.out[0] = job.in[0] + job.count; }
__global__ void look_up(int* out, float scale, Table table) { *out = table.entries[0] * scale; }
__global__ void ncclDevKernel_AllReduce(volatile int* peer_arrived) {
  while (*peer_arrived == 0) {
  }
}

struct alignas(16) Four {
  float values[4];
};
__global__ void load_four(const float* in, int* out) {
  *out = reinterpret_cast<const Four*>(in)->values[0];
}

__global__ void scatter_rows(char* rows, int row, unsigned width) {
  rows[static_cast<int>(row * width)] = 1;
}

struct Functor {
  const void* padded_number;
  long other;
};
namespace at::native {
struct Functor : ::Functor {};
}  // namespace at::native
__global__ void apply_mine(Functor) {}
__global__ void apply_pytorchs(at::native::Functor) {}

int* UsesAnotherGpu(bool with_access) {
  MUST(GPU(SetDevice)(1));
  void* foreign = nullptr;
  MUST(GPU(Malloc)(&foreign, 1024));  // site: foreign
  MUST(GPU(SetDevice)(0));
  if (with_access) MUST(GPU(DeviceEnablePeerAccess)(1, 0));
  return static_cast<int*>(foreign);
}

// The error is first seen by a thread that watches a collective, as NCCL's watchdog does.
int Wraps() {
  char* rows = DeviceMemory<char>(size_t{5} << 30);
  const auto collectives = NewStream();
  ncclDevKernel_AllReduce<<<1, 1, 0, collectives>>>(Flag());
  scatter_rows<<<1, 1>>>(rows, 3 << 10, 1 << 20);
  int status = 0;
  std::thread([&] {
    while ((status = GPU(StreamQuery)(collectives)) == GPU(ErrorNotReady)) {
    }
  }).join();
  return status;
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  if (mode == "wraps") return Wraps() != 0;
  int* data = DeviceMemory();
  int* other = data;
  int stride = 1;
  std::vector<int> on_host(4);
  if (mode == "peer" || mode == "allowed-peer") other = UsesAnotherGpu(mode != "peer");
  if (mode == "host") other = on_host.data();
  if (mode == "functors") {
    apply_pytorchs<<<1, 1>>>({{on_host.data(), 0}});
    apply_mine<<<1, 1>>>({on_host.data(), 0});
    gather<<<2, 1>>>(data, 1 << 20);
    return GPU(DeviceSynchronize)() != 0;
  }

  for (int step = mode == "shape" ? 1000 : 1; step >= 0; --step) {
    const bool last = step == 0;
    if (last && (mode == "freed" || mode == "struct")) {
      other = DeviceMemory();
      MUST(GPU(Free)(other));  // site: free
    }
    if (last && mode == "null") other = nullptr;
    if (mode == "shape" || mode == "allowed-peer") stride = last ? 1 << 20 : 1;
    before<<<1, 32>>>(data);
    if (mode == "struct") {
      run_job<<<1, 1>>>({1, last ? other : data, data});
    } else if (mode == "misaligned") {
      char* workspace = DeviceMemory<char>(4096);
      load_four<<<1, 1>>>(reinterpret_cast<float*>(workspace + (last ? 1028 : 1024)), data);
    } else if (mode == "large") {
      look_up<<<1, 1>>>(last ? nullptr : data, 0.5F, {});
    } else {
      gather<<<last && mode == "shape" ? 3 : 2, 1>>>(last ? other : data, stride);  // site: gather
    }
    after<<<1, 32>>>(data, nullptr);
    if (GPU(DeviceSynchronize)() != 0) return 1;
  }
}

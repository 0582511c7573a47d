// Faults of which the GPU says more than the error's code.
#include <cassert>

#include "gpu.h"

__global__ void before(int* data) { data[0] = 1; }
__global__ void after(int* data) { data[1] = 1; }
__global__ void shifted(int* data, int bytes) {
  *reinterpret_cast<int*>(reinterpret_cast<char*>(data) + bytes) = 1;
}
__global__ void reads(int* data, const int* from) { data[2] = *from; }

template <class T>
__global__ void checks(const T* data, unsigned long label) {
  assert(label < 10);
}

// It has the name of a kernel that is innocent.
namespace detail {
inline __device__ void before(int label) { assert(label < 10); }
}  // namespace detail
__global__ void calls_a_check(int label) { detail::before(label); }

void Queue(const std::string& mode, int* data, cudaStream_t stream) {
  before<<<1, 1, 0, stream>>>(data);
  if (mode == "twice") shifted<<<1, 1, 0, stream>>>(data, 0);  // site: harmless
  if (mode == "assert") {
    checks<<<1, 1, 0, stream>>>(data, 11);
  } else if (mode == "assert-in-callee") {
    calls_a_check<<<1, 1, 0, stream>>>(11);
  } else if (mode == "freed") {
    int* gone = DeviceMemory();  // site: gone
    MUST(cudaFree(gone));
    before<<<1, 1, 0, stream>>>(data);
    reads<<<1, 1, 0, stream>>>(data, gone);
  } else {
    shifted<<<1, 1, 2048, stream>>>(data, mode == "planted" ? 0 : 2);  // site: shifted
  }
  after<<<1, 1, 0, stream>>>(data);
}

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  if (mode == "second-gpu") {
    int* first = DeviceMemory();
    Queue("planted", first, nullptr);
    MUST(cudaDeviceSynchronize());
    MUST(cudaSetDevice(1));
  }
  int* data = DeviceMemory();
  const cudaStream_t stream = NewStream();
  if (mode == "graph") MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  Queue(mode, data, stream);
  if (mode == "planted") MUST(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  if (mode == "graph") {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&executable, graph, 0));
    MUST(cudaGraphLaunch(executable, stream));
  }
  std::printf("%d", cudaStreamSynchronize(stream));
  after<<<1, 1, 0, stream>>>(data);
  std::printf(" %d\n", cudaStreamSynchronize(stream));
}

// Usage: faults SCENE. A kernel that has run well faults in the middle of a queue. The program
// prints the error that it gets, and ends with status 1.
#include <unistd.h>

#include <string>

#include "faulty_kernels.h"

// Long enough for the host to fill the queue behind it.
constexpr unsigned kHoldMs = 30;

// A graph's arguments are fixed, so this one reads from memory whether to fault.
__global__ void bad_node(int* data) { data[data[8] * kFar] = 1; }

__global__ void misaligned_node(int* data) {
  data[0] = *reinterpret_cast<volatile int*>(reinterpret_cast<char*>(data + 1) + data[8]);
}

// Lets the next kernel begin, and then runs on beside it.
__global__ void early_trigger(int* data, int bad) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  Linger(kHoldMs);
  data[4 + bad * kFar] = 1;
}

void RanWell() {
  MUST(cudaGetLastError());
  MUST(cudaDeviceSynchronize());
  std::puts("ran well");
  std::fflush(stdout);
}

// The first launch of a kernel may wait for the GPU, so each runs before the queue is filled.
void WarmUp(FaultyKernel kernel, int* data, cudaStream_t stream) {
  hold<<<1, 1, 0, stream>>>(0);
  innocent<<<1, 1, 0, stream>>>(data);
  for (int i = 0; i < 3; ++i) kernel<<<1, 1, 0, stream>>>(data, 0);
  RanWell();
}

void FillQueue(FaultyKernel kernel, int* data, cudaStream_t stream) {
  hold<<<1, 1, 0, stream>>>(kHoldMs);
  kernel<<<1, 1, 0, stream>>>(data, 0);
  innocent<<<1, 1, 0, stream>>>(data);
  kernel<<<1, 1, 0, stream>>>(data, 1);  // culprit: queue
  innocent<<<1, 1, 0, stream>>>(data);
  kernel<<<1, 1, 0, stream>>>(data, 0);
}

void BesideBusyStream(int* data, cudaStream_t stream) {
  const cudaStream_t other = NewStream();
  WarmUp(bad_write, data, stream);
  for (int i = 0; i < 10; ++i) hold<<<1, 1, 0, other>>>(kHoldMs);
  FillQueue(bad_write, data, stream);
}

void InGraph(void (*node)(int*), int* data, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  innocent<<<1, 1, 0, stream>>>(data);
  node<<<1, 1, 0, stream>>>(data);  // culprit: graph
  innocent<<<1, 1, 0, stream>>>(data);
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaGraphInstantiate(&executable, graph, 0));
  MUST(cudaGraphLaunch(executable, stream));
  WarmUp(bad_write, data, stream);
  const int bad = 1;
  MUST(cudaMemcpy(data + 8, &bad, sizeof bad, cudaMemcpyHostToDevice));
  MUST(cudaDeviceSynchronize());
  hold<<<1, 1, 0, stream>>>(kHoldMs);
  cudaGraphLaunch(executable, stream);
  innocent<<<1, 1, 0, stream>>>(data);
}

// The two kernels overlap on compute capability 9.0 and later. Either of them may fault.
void BetweenProgrammaticLaunches(int* data, cudaStream_t stream, bool first_is_bad) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(1), dim3(1), 0, stream, &overlap, 1};
  MUST(cudaLaunchKernelEx(&config, early_trigger, data, 0));
  MUST(cudaLaunchKernelEx(&config, bad_write, data, 0));
  WarmUp(bad_write, data, stream);
  hold<<<1, 1, 0, stream>>>(kHoldMs);
  const int first = first_is_bad ? 1 : 0;
  cudaLaunchKernelEx(&config, early_trigger, data, first);  // culprit: programmatic-first
  cudaLaunchKernelEx(&config, bad_write, data, 1 - first);  // culprit: programmatic-second
  innocent<<<1, 1, 0, stream>>>(data);
}

int main(int count, char** arguments) {
  const std::string scene = count == 2 ? arguments[1] : "";
  int* data = Zeroed<int>(16);
  const cudaStream_t stream = NewStream();
  if (const FaultyKernel kernel = FaultyKernelNamed(scene.c_str())) {
    WarmUp(kernel, data, stream);
    FillQueue(kernel, data, stream);
  } else if (scene == "busy-stream") {
    BesideBusyStream(data, stream);
  } else if (scene == "graph") {
    InGraph(bad_node, data, stream);
  } else if (scene == "graph-alignment") {
    InGraph(misaligned_node, data, stream);
  } else if (scene == "programmatic-first" || scene == "programmatic-second") {
    BetweenProgrammaticLaunches(data, stream, scene == "programmatic-first");
  } else {
    std::fprintf(stderr, "there is no scene '%s'\n", scene.c_str());
    return 2;
  }
  cudaError_t status = cudaStreamSynchronize(stream);
  // With a core dump armed, the error can come some time after a wait that succeeded.
  for (int i = 0; i < 100 && status == cudaSuccess; ++i) {
    usleep(50'000);
    innocent<<<1, 1, 0, stream>>>(data);
    status = cudaStreamSynchronize(stream);
  }
  std::printf("text: %s\n", cudaGetErrorString(status));
  std::printf("error %s\n", cudaGetErrorName(status));
  return status == cudaSuccess ? 0 : 1;
}

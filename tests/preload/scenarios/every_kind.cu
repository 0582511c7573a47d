// One call of each kind, on the second GPU.
#include "tests/preload/scenarios/gpu.h"

namespace demo {
template <class T>
__global__ void fill(T* values, T value) {
  values[threadIdx.x] = value;
}
}  // namespace demo

static inline __attribute__((always_inline)) void Fill(float* values, GPU(Stream_t) stream) {
  demo::fill<<<dim3(2, 3, 4), dim3(8, 2), 64, stream>>>(values, 1.5F);  // site: inlined launch
}

int main(int argc, char** argv) {
  Mode(argc, argv);
  MUST(GPU(SetDevice)(1));
  float* values = nullptr;
  MUST(GPU(Malloc)(&values, 4096));  // site: malloc
  const GPU(Stream_t) stream = NewStream();
  GPU(Event_t) event = nullptr;
  MUST(GPU(EventCreate)(&event));
  MUST(GPU(MemsetAsync)(values, 0, 1024, stream));
  Fill(values, stream);  // site: caller of inlined launch
  MUST(GPU(GetLastError)());
  MUST(GPU(EventRecord)(event, stream));
  MUST(GPU(EventSynchronize)(event));
  MUST(GPU(StreamQuery)(stream));
  float first = 0;
  MUST(GPU(Memcpy)(&first, values, sizeof first, GPU(MemcpyDeviceToHost)));

  GPU(Graph_t) graph = nullptr;
  GPU(GraphExec_t) executable = nullptr;
  MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  Fill(values, stream);
  MUST(GPU(StreamEndCapture)(stream, &graph));
  MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  MUST(GPU(GraphLaunch)(executable, stream));
  MUST(GPU(DeviceSynchronize)());
  MUST(GPU(StreamDestroy)(stream));
  MUST(GPU(Free)(values));
  const int refused = GPU(SetDevice)(99);
  std::printf("value %g, refused %d, last error %d\n", first, refused, GPU(GetLastError)());
}

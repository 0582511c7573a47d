// Usage: races SCENE [fixed]. A scene has one race, unless it is fixed or its name begins with
// "legal". The kernels stay in bounds whichever runs first.

#include <cstring>
#include <map>
#include <thread>

#include "gpu.h"

constexpr int kCount = 1024;
constexpr size_t kBytes = kCount * sizeof(int);

__device__ int Index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fill(int* out, int value, int count) {
  if (Index() < count) out[Index()] = value;
}
__global__ void twice(const int* in, int* out, int count) {
  if (Index() < count) out[Index()] = 2 * in[Index()];
}
__global__ void twice_without_const(int* in, int* out, int count) {
  if (Index() < count) out[Index()] = 2 * in[Index()];
}
extern "C" __global__ void twice_without_types(int* __restrict__ in, int* __restrict__ out) {
  out[Index()] = 2 * in[Index()];
}
__global__ void bump_part(int* data, int offset) { ++data[offset + Index()]; }
__global__ void bump_range(int* begin, int* end) {
  if (begin + Index() < end) ++begin[Index()];
}
__global__ void count_values(const int* in, int* bins, int count, int bin_count) {
  if (Index() < count) atomicAdd(&bins[in[Index()] % bin_count], 1);
}
struct Buffers {
  int used;
  int* pointers[4];
};
__global__ void clear_some(Buffers buffers) {
  for (int i = 0; i < buffers.used; ++i) buffers.pointers[i][Index()] = 0;
}
template <int Offset>
__global__ void bump_from(int* data) {
  ++data[Offset + Index()];
}
__global__ void raise_flag(int* flag) { *flag = 1; }

#define WHOLE(stream) kCount / 256, 256, 0, stream
#define HALF(stream) kCount / 512, 256, 0, stream

bool fixed;
GPU(Stream_t) one, two;
int *a, *b, *c, *pinned;

void Order(GPU(Stream_t) first, GPU(Stream_t) second) {
  GPU(Event_t) event;
  MUST(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
  MUST(GPU(EventRecord)(event, first));
  MUST(GPU(StreamWaitEvent)(second, event, 0));
}

void Upload(int* to, const int* from, size_t bytes, GPU(Stream_t) stream) {
  MUST(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyHostToDevice), stream));  // site: upload
}

template <class Body>
GPU(GraphExec_t)
Capture(Body body) {
  GPU(Graph_t) graph;
  GPU(GraphExec_t) exec;
  MUST(GPU(StreamBeginCapture)(one, GPU(StreamCaptureModeGlobal)));
  body();
  MUST(GPU(StreamEndCapture)(one, &graph));
  MUST(GPU(GraphInstantiateWithFlags)(&exec, graph, 0));
  return exec;
}

void MissingWait() {
  for (int round = 0; round < 3; ++round) {
    fill<<<WHOLE(one)>>>(a, 7, kCount);  // site: producer
    if (fixed) Order(one, two);
    twice<<<WHOLE(two)>>>(a, b, kCount);  // site: consumer
    MUST(GPU(DeviceSynchronize)());
  }
}

void Overwrite() {
  twice<<<WHOLE(one)>>>(a, b, kCount);  // site: reader
  if (fixed) MUST(GPU(StreamSynchronize)(one));
  Upload(a, pinned, kBytes, two);
}

void DefaultStream() {
  const GPU(Stream_t) stream = fixed ? NewStream(GPU(StreamDefault)) : one;
  fill<<<WHOLE(stream)>>>(a, 7, kCount);                          // site: beside-default
  MUST(GPU(Memcpy)(pinned, a, kBytes, GPU(MemcpyDeviceToHost)));  // site: download
}

void Threads() {
  std::thread([] {
    fill<<<WHOLE(GPU(StreamPerThread))>>>(a, 7, kCount);  // site: in-thread
    if (fixed) MUST(GPU(StreamSynchronize)(GPU(StreamPerThread)));
    std::thread([] {
      twice<<<WHOLE(GPU(StreamPerThread))>>>(a, b, kCount);  // site: in-other-thread
      MUST(GPU(DeviceSynchronize)());
    }).join();
  }).join();
}

void FirstUse() {
  int* fresh = DeviceMemory(kCount);
  twice_without_const<<<WHOLE(one)>>>(a, fresh, kCount);  // site: first-use
  if (fixed) Order(one, two);
  twice<<<WHOLE(two)>>>(fresh, b, kCount);  // site: second-use
}

// Only AMD's code objects say which pointer is written.
void Metadata() {
  twice_without_types<<<WHOLE(one)>>>(a, b);  // site: untyped
  if (fixed) Order(one, two);
  MUST(GPU(MemcpyAsync)(pinned, b, kBytes, GPU(MemcpyDeviceToHost), two));  // site: typed
}

void EarlyFree() {
  void* block = nullptr;
  MUST(GPU(MallocAsync)(&block, kBytes, one));
  MUST(GPU(MemsetAsync)(block, 0, kBytes, one));
  Order(one, two);
  twice<<<WHOLE(two)>>>(static_cast<int*>(block), b, kCount);  // site: pool-reader
  if (fixed) Order(two, one);
  MUST(GPU(FreeAsync)(block, one));  // site: pool-free
  // The kernel faults if the free wins. With SIMGPU_PACE=0, this makes the kernel win.
  MUST(GPU(StreamSynchronize)(two));
}

void OneWord() {
  raise_flag<<<1, 1, 0, one>>>(a);  // site: one-word
  if (fixed) Order(one, two);
  twice<<<1, 64, 0, two>>>(a, b, 64);  // site: few-words
}

void OwnPool() {
  int* piece = DeviceMemory(8 * kCount) + kCount;
  twice<<<WHOLE(one)>>>(piece, b, kCount);  // site: old-owner
  if (fixed) Order(one, two);
  fill<<<WHOLE(two)>>>(piece, 7, kCount);  // site: new-owner
}

void PinnedReuse() {
  Upload(a, pinned, kBytes, one);
  if (fixed) MUST(GPU(StreamSynchronize)(one));
  std::memset(pinned, 1, kBytes);
  Upload(b, pinned, kBytes, one);
}

void Replay() {
  const auto exec = Capture([] {
    twice<<<WHOLE(one)>>>(a, b, kCount);  // site: node
  });
  MUST(GPU(GraphLaunch)(exec, one));  // site: replay
  if (fixed) Order(one, two);
  Upload(a, pinned, kBytes, two);
}

void Branches() {
  const auto exec = Capture([] {
    Order(one, two);
    MUST(GPU(MemsetAsync)(a, 0, kBytes, one));  // site: left
    if (fixed) Order(one, two);
    twice<<<WHOLE(two)>>>(a, b, kCount);  // site: right
    Order(two, one);
  });
  MUST(GPU(GraphLaunch)(exec, one));
}

void Finish() { MUST(GPU(DeviceSynchronize)()); }

void LegalSharing() {
  twice_without_const<<<WHOLE(one)>>>(a, b, kCount);
  twice_without_const<<<WHOLE(two)>>>(a, c, kCount);
  Finish();
  constexpr int kHalf = kCount / 2;
  for (int round = 0; round < 2; ++round) {
    for (const int offset : {0, kHalf}) {
      const GPU(Stream_t) stream = offset == 0 ? one : two;
      Upload(a + offset, pinned + offset, kBytes / 2, stream);
      bump_part<<<HALF(stream)>>>(a, offset);
      bump_range<<<HALF(stream)>>>(a + offset, a + offset + kHalf);
      twice<<<HALF(stream)>>>(a + offset, b + offset, kHalf);
    }
  }
  Finish();
  bump_from<kHalf><<<HALF(one)>>>(a);
  Upload(a, pinned, kBytes / 2, two);
  Finish();
  int* bins = DeviceMemory(256);
  MUST(GPU(Memset)(bins, 0, 256 * sizeof(int)));
  Finish();
  count_values<<<WHOLE(one)>>>(a, bins, kCount, 256);
  count_values<<<WHOLE(two)>>>(b, bins, kCount, 256);
  Finish();
  clear_some<<<WHOLE(one)>>>({1, {a, b}});
  fill<<<WHOLE(two)>>>(b, 7, kCount);
}

// `order` must order the two kernels, though it uses no event.
template <class Order>
void Between(Order order) {
  fill<<<WHOLE(one)>>>(a, 7, kCount);
  order();
  twice<<<WHOLE(two)>>>(a, b, kCount);
  Finish();
}

void LegalOrders() {
  Between([] {
    while (GPU(StreamQuery)(one) != GPU(Success)) std::this_thread::yield();
  });
  int* spare = DeviceMemory();
  Between([spare] { MUST(GPU(Free)(spare)); });
  Between([] {
    static int pageable[16];
    MUST(GPU(MemcpyAsync)(pageable, c, sizeof pageable, GPU(MemcpyDeviceToHost), one));
  });
}

// The host learns from memory that the first kernel has finished.
void LegalPolling() {
  volatile int* flag = Flag();
  const auto poll = [flag] {
    while (*flag == 0) std::this_thread::yield();
    *flag = 0;
  };
  int* const word = const_cast<int*>(flag);
  Between([&] {
    raise_flag<<<1, 1, 0, one>>>(word);
    poll();
  });
  Between([&] {
    MUST(GPU(MemcpyAsync)(word, a, sizeof(int), GPU(MemcpyDeviceToHost), one));
    poll();
  });
  Between([&] {
    const auto raise = [](GPU(Stream_t), GPU(Error_t), void* it) { *static_cast<int*>(it) = 1; };
    MUST(GPU(StreamAddCallback)(one, raise, word, 0));
    poll();
  });
}

// The stream's own work fills the buffer that its next copy reads.
void LegalStaging() {
  fill<<<WHOLE(one)>>>(a, 7, kCount);
  MUST(GPU(MemcpyAsync)(pinned, a, kBytes, GPU(MemcpyDeviceToHost), one));
  Upload(b, pinned, kBytes, one);
}

void LegalReplays() {
  const auto exec = Capture([] { fill<<<WHOLE(one)>>>(a, 7, kCount); });
  MUST(GPU(GraphLaunch)(exec, one));
  MUST(GPU(GraphLaunch)(exec, two));
}

#ifdef cudaStreamPerThread
// The node no longer touches the block that it was captured with.
void LegalEdits() {
  for (const bool disable : {true, false}) {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t node;
    size_t nodes = 1;
    MUST(cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal));
    MUST(cudaMemcpyAsync(a, b, kBytes, cudaMemcpyDeviceToDevice, one));
    MUST(cudaStreamEndCapture(one, &graph));
    MUST(cudaGraphGetNodes(graph, &node, &nodes));
    MUST(cudaGraphInstantiateWithFlags(&exec, graph, 0));
    MUST(disable ? cudaGraphNodeSetEnabled(exec, node, 0)
                 : cudaGraphExecMemcpyNodeSetParams1D(exec, node, c, b, kBytes,
                                                      cudaMemcpyDeviceToDevice));
    MUST(cudaGraphLaunch(exec, one));
    fill<<<WHOLE(two)>>>(a, 7, kCount);
    Finish();
  }
}
#endif

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenes = {
      {"missing-wait", MissingWait},
      {"overwrite", Overwrite},
      {"default-stream", DefaultStream},
      {"threads", Threads},
      {"first-use", FirstUse},
      {"metadata", Metadata},
      {"early-free", EarlyFree},
      {"one-word", OneWord},
      {"own-pool", OwnPool},
      {"pinned-reuse", PinnedReuse},
      {"replay", Replay},
      {"branches", Branches},
      {"legal-sharing", LegalSharing},
      {"legal-orders", LegalOrders},
      {"legal-polling", LegalPolling},
      {"legal-staging", LegalStaging},
      {"legal-replays", LegalReplays},
#ifdef cudaStreamPerThread
      {"legal-edits", LegalEdits},
#endif
  };
  fixed = argc > 2;
  one = NewStream();
  two = NewStream();
  for (int** block : {&a, &b, &c}) {
    MUST(GPU(Malloc)(block, kBytes));  // site: blocks
    MUST(GPU(Memset)(*block, 0, kBytes));
  }
  MUST(GPU_HOST_ALLOC(reinterpret_cast<void**>(&pinned), kBytes, 0));
  std::memset(pinned, 0, kBytes);
  Finish();
  scenes.at(Mode(argc, argv))();
  Finish();
  std::puts("done");
}

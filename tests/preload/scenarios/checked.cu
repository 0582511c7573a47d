// Usage: checked MODE. Makes the mistakes that GPUGUARD_CHECK catches, and the allocations that
// GPUGUARD_FAIL_ALLOC fails, and prints what it saw.
#include <cmath>
#include <map>
#include <thread>
#include <vector>

#include "gpu.h"

#if defined(__HIPCC__) || defined(__HIP_PLATFORM_AMD__)
using Properties = hipDeviceProp_t;
#else
using Properties = cudaDeviceProp;
#endif

struct View {
  float* data;
  long count;
};

__device__ float variable[4];

__global__ void fill(int count, float* out, int step) {
  for (int i = 0; i < count; i += step) out[i] = 1;
}
__global__ void copy(float* out, const float* in, int count) {
  for (int i = 0; i < count; ++i) out[i] = in[i];
}
__global__ void add_bias(float* out, const float* bias) { out[0] += bias != nullptr ? bias[0] : 0; }
__global__ void ignore(unsigned /*number*/, const float* /*in*/) {}
__global__ void measure(View view, float* out) { out[0] = view.count; }
__global__ void sum_range(const float* begin, const float* end, float* out) {
  for (out[0] = 0; begin != end; ++begin) out[0] += *begin;
}
__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) {
  }
}

namespace {

constexpr int kCount = 100;
constexpr size_t kBytes = kCount * sizeof(float);
constexpr size_t kMiB = 1 << 20;

float* Block(size_t bytes = kBytes) {
  float* block = nullptr;
  MUST(GPU(Malloc)(&block, bytes));  // site: block
  return block;
}

void Show(int status) { std::printf("%d ", status); }
void ShowLastError() { Show(GPU(GetLastError)()); }

void Fill(float* out, int count = kCount, GPU(Stream_t) stream = nullptr) {
  fill<<<1, 1, 0, stream>>>(count, out, 1);  // site: fill
}

void FillAndGoOn(float* out) {
  Fill(out);
  ShowLastError();
  ShowLastError();
  Fill(Block());
  Show(GPU(DeviceSynchronize)());
}

float* Failed(float* block = nullptr) {
  (void)GPU(Malloc)(&block, kTooMuch);  // site: failure
  (void)GPU(GetLastError)();
  return block;
}

int NansIn(const float* block, GPU(Stream_t) stream = nullptr) {
  std::vector<float> values(kCount);
  MUST(GPU(StreamSynchronize)(stream));
  MUST(GPU(Memcpy)(values.data(), block, kBytes, GPU(MemcpyDefault)));
  int nans = 0;
  for (const float value : values) nans += std::isnan(value);
  return nans;
}

// One block of each kind that has padding.
std::vector<float*> EveryKind(GPU(Stream_t) stream) {
  std::vector<float*> blocks(5);
  size_t pitch = 0;
  blocks[0] = Block();
  MUST(GPU(MallocManaged)(&blocks[1], kBytes));
  MUST(GPU_HOST_ALLOC(&blocks[2], kBytes, 0));
  MUST(GPU(MallocAsync)(reinterpret_cast<void**>(&blocks[3]), kBytes, stream));
  MUST(GPU(MallocPitch)(reinterpret_cast<void**>(&blocks[4]), &pitch, 512, 1));
  return blocks;
}

void FreeEveryKind(const std::vector<float*>& blocks, GPU(Stream_t) stream) {
  MUST(GPU(FreeAsync)(blocks[3], stream));
  MUST(GPU_HOST_FREE(blocks[2]));
  for (const int i : {0, 1, 4}) MUST(GPU(Free)(blocks[i]));
}

void IgnoresFailure() {
  float* other = Block();
  float* missing = Failed();
  add_bias<<<1, 1>>>(other, other);
  FillAndGoOn(missing);
}

void OptionalNull() {
  float* out = Block();
  for (int i = 0; i < 3; ++i) {
    add_bias<<<1, 1>>>(out, nullptr);  // site: optional
    ShowLastError();
    if (i == 1) Failed();
  }
}

void FailureElsewhere() {
  float* out = Block();
  std::thread([] { Fill(Failed() == nullptr ? Block() : nullptr); }).join();
  add_bias<<<1, 1>>>(out, nullptr);
  ShowLastError();
}

void Retries() {
  float* out = nullptr;
  for (size_t bytes = kTooMuch; GPU(Malloc)(&out, bytes) != 0; bytes = kBytes) {
    (void)GPU(GetLastError)();
  }
  add_bias<<<1, 1>>>(out, nullptr);
  ShowLastError();
}

void UsesFreed() {
  float* out = Block();
  // So large that the host's next mappings do not take its address.
  float* block = Block(1000 * kMiB);
  measure<<<1, 1>>>({block, 0}, out);
  Fill(block);
  MUST(GPU(Free)(block));  // site: free
  measure<<<1, 1>>>({block, 0}, out);
  ShowLastError();
  for (int i = 0; i < 3; ++i) Fill(block);
  ShowLastError();
  Show(GPU(Memset)(block, 0, kBytes));
  Show(GPU(DeviceSynchronize)());
}

void Foreign(bool with_access) {
  MUST(GPU(SetDevice)(1));
  float* block = Block();
  MUST(GPU(SetDevice)(0));
  if (with_access) MUST(GPU(DeviceEnablePeerAccess)(1, 0));
  FillAndGoOn(block);
}

void Transfers() {
  float* block = Block();
  std::vector<float> host(2 * kCount);
  Show(GPU(Memcpy)(block + 1, host.data(), kBytes, GPU(MemcpyHostToDevice)));  // site: copy
  ShowLastError();
  Show(GPU(MemcpyAsync)(host.data(), block, 2 * kBytes, GPU(MemcpyDeviceToHost), nullptr));
  Show(GPU(Memset)(block, 0, kBytes + 1));
  Show(GPU(Memcpy)(block, host.data(), kBytes, GPU(MemcpyHostToDevice)));
}

void BadTransfers() {
  Block();
  std::vector<float> host(kCount);
  Show(GPU(Memset)(host.data(), 0, kBytes));
  Show(GPU(Memcpy)(Failed() + 8, host.data(), kBytes, GPU(MemcpyHostToDevice)));
}

// Only the second of three kernels writes too far, and it copies one block's padding into
// another's.
float* Overrun() {
  float* in = Block();
  float* out = Block();
  Fill(in);
  copy<<<1, 1>>>(out, in, kCount + 2);  // site: overrun
  add_bias<<<1, 1>>>(out, in);
  // This never gets `out`, though its first argument is half of it and a gap follows.
  ignore<<<1, 1>>>(static_cast<unsigned>(reinterpret_cast<size_t>(out)), in);
  return out;
}

void OverrunsEveryKind() {
  const GPU(Stream_t) stream = NewStream();
  const std::vector<float*> blocks = EveryKind(stream);
  for (size_t i = 0; i < blocks.size(); ++i) Fill(blocks[i], i == 4 ? 129 : kCount + 1, stream);
  FreeEveryKind(blocks, stream);
}

void SkipsElements() {
  const GPU(Stream_t) stream = NewStream();
  for (float* block : EveryKind(stream)) {
    fill<<<1, 1, 0, stream>>>(kCount, block, 2);
    Show(NansIn(block, stream));
  }
}

void TakesMuchManagedMemory() {
  float* block = nullptr;
  MUST(GPU(MallocManaged)(&block, 64 * kMiB));
  Show(NansIn(block));
  Show(NansIn(block + 32 * kMiB / sizeof(float)));
}

void Healthy() {
  const GPU(Stream_t) stream = NewStream();
  const std::vector<float*> blocks = EveryKind(stream);
  float* out = Block();
  for (float* block : blocks) {
    Show(reinterpret_cast<uintptr_t>(block) % 256);
    Fill(block, kCount, stream);
    sum_range<<<1, 1, 0, stream>>>(block, block + kCount, out);
    Show(NansIn(block, stream));
  }
  void* symbol = nullptr;
  MUST(GPU(GetSymbolAddress)(&symbol, variable));
  Fill(static_cast<float*>(symbol), 4, stream);
  MUST(GPU(MemcpyToSymbol)(variable, blocks[2], sizeof variable, 0, GPU(MemcpyHostToDevice)));

  GPU(Graph_t) graph = nullptr;
  GPU(GraphExec_t) exec = nullptr;
  MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
  float* during = Block();
  Fill(during, kCount, stream);
  MUST(GPU(StreamEndCapture)(stream, &graph));
  MUST(GPU(GraphInstantiateWithFlags)(&exec, graph, 0));
  MUST(GPU(GraphLaunch)(exec, stream));
  Show(NansIn(during, stream));

  // No check may wait for this kernel.
  volatile int* flag = Flag();
  wait_for<<<1, 1, 0, stream>>>(flag);
  Block();
  *flag = 1;
  FreeEveryKind(blocks, stream);
  ShowLastError();
}

[[gnu::noinline]] void AllocateWeights() {
  void* block = nullptr;
  Show(GPU(Malloc)(&block, kMiB));  // site: weights
}

void Allocates() {
  void* blocks[4] = {};
  size_t pitch = 0;
  AllocateWeights();
  ShowLastError();
  Show(GPU(Malloc)(&blocks[0], 3 * kMiB));
  ShowLastError();
  Show(GPU(MallocPitch)(&blocks[1], &pitch, 1024, 2048));
  ShowLastError();
  Show(GPU_HOST_ALLOC(&blocks[2], 4 * kMiB, 0));
  ShowLastError();
  Show(GPU(MallocManaged)(&blocks[3], 5 * kMiB));
  ShowLastError();
}

void FillsTheGpu() {
  size_t free = 0;
  size_t total = 0;
  std::vector<void*> blocks;
  for (void* block = nullptr; blocks.size() < 9 && GPU(Malloc)(&block, 3 * kMiB) == 0;) {
    blocks.push_back(block);
  }
  MUST(GPU(MemGetInfo)(&free, &total));
  Properties properties;
  MUST(GPU(GetDeviceProperties)(&properties, 0));
  std::printf("%zu blocks, %zu of %zu free, %zu in all; ", blocks.size(), free / kMiB, total / kMiB,
              properties.totalGlobalMem / kMiB);
  MUST(GPU(Free)(blocks[0]));
  Show(GPU(Malloc)(&blocks[0], 4 * kMiB));
  MUST(GPU(SetDevice)(1));
  Show(GPU(Malloc)(&blocks[0], 10 * kMiB));
}

}  // namespace

int main(int argc, char** argv) {
  static float host[kCount];
  const std::map<std::string, void (*)()> modes = {
      {"ignores-failure", IgnoresFailure},
      {"optional-null", OptionalNull},
      {"failure-elsewhere", FailureElsewhere},
      {"retries", Retries},
      {"much-managed", TakesMuchManagedMemory},
      {"host", [] { FillAndGoOn(host); }},
      {"host-among-others",
       [] {
         float* block = Block();
         add_bias<<<1, 1>>>(block, block);
         Fill(host);
         copy<<<1, 1>>>(block, block, 1);
         Show(GPU(DeviceSynchronize)());
       }},
      {"freed", UsesFreed},
      {"foreign", [] { Foreign(false); }},
      {"peer", [] { Foreign(true); }},
      {"transfers", Transfers},
      {"bad-transfers", BadTransfers},
      {"overrun-free", [] { MUST(GPU(Free)(Overrun())); }},  // site: last-free
      {"overrun-exit", [] { Overrun(); }},
      {"overrun-reset",
       [] {
         Overrun();
         MUST(GPU(DeviceReset)());
         Fill(Block());
       }},
      {"overruns-every-kind", OverrunsEveryKind},
      {"skips", SkipsElements},
      {"healthy", Healthy},
      {"allocates", Allocates},
      {"fills-the-gpu", FillsTheGpu},
  };
  modes.at(Mode(argc, argv))();
}

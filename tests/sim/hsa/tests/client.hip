// Runs the cases named on its command line, and prints nothing unless a check fails.
#include <hip/hip_runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/sim/hsa/tests/module.hip"

#define CHECK(condition) Check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == hipSuccess)

struct Line {
  char slope;
  double offset;
};

__device__ int counter = 40;

template <class T>
__global__ void Draw(T* out, Line line) {
  const unsigned i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  out[i] = line.slope * i + line.offset;
}

__global__ void Increment(int* value) { atomicAdd(value, 1); }
__global__ void Count() { ++counter; }
__global__ void Trap() { __builtin_trap(); }

__global__ void SpinUntilSet(volatile int* flag) {
  while (*flag == 0) {
  }
}

namespace {

using Bytes = std::vector<unsigned char>;

std::string program;

void Check(bool passed, const char* condition, int line) {
  if (passed) return;
  std::fprintf(stderr, "line %d: %s\n", line, condition);
  std::_Exit(1);
}

template <class T = unsigned char>
T* OnDevice(size_t count) {
  T* memory = nullptr;
  OK(hipMalloc(&memory, count * sizeof(T)));
  OK(hipMemset(memory, 0, count * sizeof(T)));
  return memory;
}

template <class T>
T* Pinned(size_t count) {
  T* memory = nullptr;
  OK(hipHostMalloc(&memory, count * sizeof(T)));
  std::memset(memory, 0, count * sizeof(T));
  return memory;
}

template <class T>
std::vector<T> Read(const T* memory, size_t count = 1) {
  std::vector<T> values(count);
  OK(hipMemcpy(values.data(), memory, count * sizeof(T), hipMemcpyDeviceToHost));
  return values;
}

Bytes Pattern(size_t size) {
  Bytes bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = 1 + i % 251;
  return bytes;
}

hipStream_t NewStream() {
  hipStream_t stream = nullptr;
  OK(hipStreamCreate(&stream));
  return stream;
}

// Needs --memory 256M.
void Exhaustion() {
  constexpr size_t kMoreThanHalf = 160 << 20;
  size_t available = 0;
  size_t total = 0;
  OK(hipMemGetInfo(&available, &total));
  CHECK(total == 256 << 20);
  void* blocks[3] = {};
  OK(hipMalloc(&blocks[0], kMoreThanHalf));
  CHECK(hipMalloc(&blocks[1], kMoreThanHalf) == hipErrorOutOfMemory);
  CHECK(hipGetLastError() == hipErrorOutOfMemory);
  CHECK(hipMalloc(&blocks[1], size_t{1} << 50) == hipErrorOutOfMemory);
  OK(hipSetDevice(1));
  OK(hipMalloc(&blocks[2], kMoreThanHalf));
  OK(hipFree(blocks[2]));
  OK(hipSetDevice(0));
  OK(hipFree(blocks[0]));
  OK(hipMalloc(&blocks[1], kMoreThanHalf));
  OK(hipFree(blocks[1]));
}

void KindsOfMemory() {
  const hipStream_t stream = NewStream();
  int* pooled = nullptr;
  OK(hipMallocAsync(reinterpret_cast<void**>(&pooled), sizeof(int), stream));
  OK(hipMemsetAsync(pooled, 0, sizeof(int), stream));
  int* managed = nullptr;
  OK(hipMallocManaged(&managed, sizeof(int)));
  *managed = 0;
  int* pinned = Pinned<int>(1);
  std::vector<int> registered(5000);
  OK(hipHostRegister(registered.data(), 5000 * sizeof(int), hipHostRegisterMapped));
  int* mapped = nullptr;
  OK(hipHostGetDevicePointer(reinterpret_cast<void**>(&mapped), registered.data(), 0));

  for (int* value : {pooled, managed, pinned, mapped + 4999}) Increment<<<2, 3, 0, stream>>>(value);
  OK(hipStreamSynchronize(stream));
  CHECK(Read(pooled)[0] == 6 && *managed == 6 && *pinned == 6 && registered[4999] == 6);
  OK(hipMemset(mapped + 2, 1, 2 * sizeof(int)));
  OK(hipMemcpy(registered.data(), pooled, sizeof(int), hipMemcpyDeviceToHost));
  OK(hipDeviceSynchronize());
  CHECK(registered[0] == 6 && registered[3] == 0x01010101 && registered[4] == 0);
  OK(hipFreeAsync(pooled, stream));
  OK(hipFree(managed));
  OK(hipHostFree(pinned));
  OK(hipHostUnregister(registered.data()));
  // The stream stays: HIP 5.2 never returns from destroying one while a pool holds a free block.
}

// The runtime picks a kernel, an engine, staging or pinning by the size and the alignment.
void Copies() {
  int devices = 0;
  OK(hipGetDeviceCount(&devices));
  CHECK(devices == 2);
  for (const size_t size : {1, 7, 64, 4099, 1 << 16, (5 << 20) + 4}) {
    for (const size_t offset : {0, 1, 4}) {
      const size_t room = size + 32;
      OK(hipSetDevice(1));
      unsigned char* far = OnDevice(room);
      OK(hipDeviceSynchronize());
      OK(hipSetDevice(0));
      unsigned char* first = OnDevice(room);
      unsigned char* second = OnDevice(room);
      auto* pinned = Pinned<unsigned char>(room);
      Bytes expected = Pattern(size);
      OK(hipMemcpy(first + offset, expected.data(), size, hipMemcpyHostToDevice));
      OK(hipMemcpyAsync(pinned, first + offset, size, hipMemcpyDeviceToHost));
      OK(hipMemcpyAsync(first, pinned, size, hipMemcpyHostToDevice));
      OK(hipMemcpyPeer(far, 1, first, 0, size));
      OK(hipMemcpyPeer(first + 16, 0, far, 1, size));
      OK(hipMemcpy(second + offset, first + 16, size, hipMemcpyDeviceToDevice));
      expected.insert(expected.begin(), offset, 0);
      expected.resize(room);
      CHECK(Read(second, room) == expected);
      for (unsigned char* memory : {far, first, second}) OK(hipFree(memory));
      OK(hipHostFree(pinned));
    }
  }
}

void Sets() {
  for (const size_t size : {1, 6, 64, 4099}) {
    for (const size_t offset : {0, 1, 8}) {
      // HIP 5.2 itself overruns when a set ends before the next multiple of 8.
      if (offset % 8 != 0 && size < 8) continue;
      Bytes expected(5000);
      unsigned char* memory = OnDevice(expected.size());
      OK(hipMemset(memory + offset, 7, size));
      std::memset(&expected[offset], 7, size);
      CHECK(Read(memory, expected.size()) == expected);
      OK(hipFree(memory));
    }
  }
  int* words = OnDevice<int>(5);
  OK(hipMemsetD32(words + 1, 0x01020304, 3));
  CHECK(Read(words, 5) == std::vector<int>({0, 0x01020304, 0x01020304, 0x01020304, 0}));
}

void Rectangles() {
  constexpr size_t kRows = 5;
  for (const size_t width : {3, 20, 64}) {
    unsigned char* first = nullptr;
    size_t pitch = 0;
    OK(hipMallocPitch(reinterpret_cast<void**>(&first), &pitch, width, kRows));
    CHECK(pitch > width);
    unsigned char* second = OnDevice(pitch * kRows);
    Bytes packed = Pattern(width * kRows);
    OK(hipMemcpy2D(first, pitch, packed.data(), width, width, kRows, hipMemcpyHostToDevice));
    OK(hipMemset2D(first + pitch, pitch, 9, width, 2));
    std::memset(&packed[width], 9, 2 * width);
    OK(hipMemcpy2D(second, pitch, first, pitch, width, kRows, hipMemcpyDeviceToDevice));

    Bytes padded(pitch * kRows);
    for (size_t i = 0; i < packed.size(); ++i) padded[i / width * pitch + i % width] = packed[i];
    CHECK(Read(second, padded.size()) == padded);
    auto* back = Pinned<unsigned char>(packed.size());
    OK(hipMemcpy2D(back, width, second, pitch, width, kRows, hipMemcpyDeviceToHost));
    CHECK(std::memcmp(back, packed.data(), packed.size()) == 0);
  }
}

// HIP locks the whole page for each of these copies, with whatever else the heap has there.
void HeapPages() {
  uint64_t* signal = nullptr;
  OK(hipExtMallocWithFlags(reinterpret_cast<void**>(&signal), 8, hipMallocSignalMemory));
  unsigned char* target = OnDevice(512);
  std::vector<Bytes> neighbours;
  std::set<uintptr_t> pages;
  // Enough to fill the heap's holes.
  for (int i = 0; i < 20000; ++i) {
    const Bytes& source = neighbours.emplace_back(Pattern(100));
    if (!pages.insert(reinterpret_cast<uintptr_t>(source.data()) / getpagesize()).second) continue;
    OK(hipMemcpy2D(target, 256, source.data(), 50, 50, 2, hipMemcpyHostToDevice));
  }
  CHECK(Read(target, 50) == Pattern(50));
}

void Kernels() {
  float* points = OnDevice<float>(25);
  Draw<<<dim3(2, 3), 4>>>(points, Line{2, 0.5});
  const std::vector<float> drawn = Read(points, 25);
  CHECK(drawn[0] == 0.5F && drawn[23] == 46.5F && drawn[24] == 0);

  hipLaunchKernelGGL(Count, 1, 2, 0, nullptr);
  int count = 0;
  OK(hipMemcpyFromSymbol(&count, HIP_SYMBOL(counter), sizeof count));
  CHECK(count == 42);
}

void StreamsAndEvents() {
  const hipStream_t held = NewStream();
  const hipStream_t waiting = NewStream();
  hipEvent_t before = nullptr;
  hipEvent_t after = nullptr;
  OK(hipEventCreate(&before));
  OK(hipEventCreate(&after));
  volatile int* flag = Pinned<int>(1);
  int* value = Pinned<int>(1);

  OK(hipEventRecord(before, held));
  OK(hipEventSynchronize(before));
  SpinUntilSet<<<1, 1, 0, held>>>(flag);
  OK(hipEventRecord(after, held));
  OK(hipStreamWaitEvent(waiting, after, 0));
  Increment<<<1, 1, 0, waiting>>>(value);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  CHECK(hipStreamQuery(held) == hipErrorNotReady && hipEventQuery(after) == hipErrorNotReady);
  CHECK(*value == 0);

  *flag = 1;
  const auto double_it = [](hipStream_t, hipError_t, void* out) { *static_cast<int*>(out) *= 2; };
  OK(hipStreamAddCallback(waiting, double_it, value, 0));
  Increment<<<1, 1, 0, waiting>>>(value);
  OK(hipStreamSynchronize(waiting));
  CHECK(*value == 3);
  OK(hipEventSynchronize(after));
  float milliseconds = 0;
  OK(hipEventElapsedTime(&milliseconds, before, after));
  CHECK(milliseconds >= 30);
  for (const hipStream_t stream : {held, waiting}) OK(hipStreamDestroy(stream));
}

void StreamValues() {
  const hipStream_t stream = NewStream();
  uint64_t* gate = nullptr;
  OK(hipExtMallocWithFlags(reinterpret_cast<void**>(&gate), 8, hipMallocSignalMemory));
  *gate = 0;
  auto* marks = Pinned<uint32_t>(2);
  OK(hipStreamWaitValue64(stream, gate, 5, hipStreamWaitValueGte));
  OK(hipStreamWriteValue32(stream, marks, 7, 0));
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(marks[0] == 0);
  *gate = 6;
  OK(hipStreamSynchronize(stream));
  CHECK(marks[0] == 7 && marks[1] == 0);
}

// As markers do it.
void MarksInSharedMemory() {
  char path[] = "/dev/shm/simgpu-XXXXXX";
  const int file = mkstemp(path);
  CHECK(file >= 0 && unlink(path) == 0 && ftruncate(file, 8192) == 0);
  void* pages = mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  OK(hipHostRegister(pages, 8192, hipHostRegisterPortable | hipHostRegisterMapped));
  for (const int device : {1, 0}) {
    OK(hipSetDevice(device));
    // Not hipHostGetDevicePointer's: HIP 5.2 takes each GPU's address for the first one's.
    auto* marks = static_cast<uint32_t*>(pages);
    for (const hipStream_t stream : {NewStream(), hipStream_t{}}) {
      const uint32_t mark = 10 + 2 * device + (stream != nullptr);
      OK(hipStreamWriteValue32(stream, marks + 1500, mark, 0));
      OK(hipStreamSynchronize(stream));
      uint32_t in_file = 0;
      CHECK(pread(file, &in_file, sizeof in_file, 6000) == sizeof in_file && in_file == mark);
    }
  }
}

void Graphs() {
  const hipStream_t stream = NewStream();
  int* value = OnDevice<int>(1);
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  Increment<<<1, 1, 0, stream>>>(value);
  Increment<<<1, 2, 0, stream>>>(value);
  hipGraph_t graph = nullptr;
  OK(hipStreamEndCapture(stream, &graph));
  CHECK(Read(value)[0] == 0);
  hipGraphExec_t instance = nullptr;
  OK(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 2; ++i) OK(hipGraphLaunch(instance, stream));
  OK(hipStreamSynchronize(stream));
  CHECK(Read(value)[0] == 6);
}

void Modules() {
  hipModule_t module = nullptr;
  OK(hipModuleLoad(&module, (program.substr(0, program.rfind('/')) + "/module.hsaco").c_str()));
  hipFunction_t store = nullptr;
  OK(hipModuleGetFunction(&store, module, "Store"));
  struct {
    char tag;
    int* out;
    short value;
  } packed{1, OnDevice<int>(1), 300};
  size_t size = sizeof packed;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  OK(hipModuleLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  CHECK(Read(packed.out)[0] == 301);
  OK(hipModuleUnload(module));
}

// More than a queue holds.
void ManyLaunches() {
  int* value = OnDevice<int>(1);
  for (int i = 0; i < 20000; ++i) Increment<<<1, 1>>>(value);
  CHECK(Read(value)[0] == 20000);
}

void TouchOtherDevice() {
  int* value = OnDevice<int>(1);
  OK(hipDeviceSynchronize());
  OK(hipSetDevice(1));
  Increment<<<1, 1>>>(value);
  OK(hipDeviceSynchronize());
  CHECK(Read(value)[0] == 1);
}

void EnablePeerAccess() {
  OK(hipSetDevice(1));
  OK(hipDeviceEnablePeerAccess(0, 0));
  OK(hipSetDevice(0));
}

void Overrun() {
  Increment<<<1, 1>>>(OnDevice<int>(1) + (1 << 16));
  OK(hipDeviceSynchronize());
}

void Traps() {
  Trap<<<1, 1>>>();
  OK(hipDeviceSynchronize());
}

void Unimplemented() {
  hipIpcMemHandle_t handle;
  OK(hipIpcGetMemHandle(&handle, OnDevice(1)));
}

void Version() {
  int version = 0;
  OK(hipRuntimeGetVersion(&version));
  std::printf("%d.%d\n", version / 10'000'000, version / 100'000 % 100);
}

const struct {
  const char* name;
  void (*run)();
} kCases[] = {
    {"version", Version},
    {"exhaustion", Exhaustion},
    {"kinds-of-memory", KindsOfMemory},
    {"copies", Copies},
    {"sets", Sets},
    {"rectangles", Rectangles},
    {"heap-pages", HeapPages},
    {"kernels", Kernels},
    {"streams-and-events", StreamsAndEvents},
    {"stream-values", StreamValues},
    {"marks-in-shared-memory", MarksInSharedMemory},
    {"graphs", Graphs},
    {"modules", Modules},
    {"many-launches", ManyLaunches},
    {"touch-other-device", TouchOtherDevice},
    {"enable-peer-access", EnablePeerAccess},
    {"overrun", Overrun},
    {"trap", Traps},
    {"unimplemented", Unimplemented},
};

}  // namespace

int main(int argc, char** argv) {
  program = argv[0];
  for (int i = 1; i < argc; ++i) {
    bool known = false;
    for (const auto& each : kCases) {
      if (std::strcmp(each.name, argv[i]) != 0) continue;
      known = true;
      each.run();
    }
    CHECK(known);
  }
}

// Usage: after_failure WAY [HANDLER]. An allocation fails, and the program deals with that or
// ignores it, in one of many ways. What is under test is how each compiler spells them.
#include <gpuguard/gpuguard.h>

#include <cstdint>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <thread>
#include <unordered_map>
#include <vector>

#include "tests/preload/scenarios/gpu.h"

// A twin has macros of these names, which are also fields of a node.
#undef gridDim
#undef blockDim

#define NOINLINE __attribute__((noinline))

struct View {
  long count;
  int* data;
  long stride;
};

__global__ void store(int* to, int value) { *to = value; }
__global__ void store_again(int* to) { *to = 8; }
__global__ void store_in_view(View view) { view.data[0] = view.count; }
extern "C" __global__ void store_untyped(size_t skipped, int* to) { to[skipped] = 1; }
__global__ void store_at(uintptr_t address) { *reinterpret_cast<int*>(address) = 1; }
__global__ void add_tag(int* out, void* tag) { *out += reinterpret_cast<uintptr_t>(tag); }
__global__ void add(int* out, int* optional) { *out += optional != nullptr ? *optional : 1; }
__global__ void scale(int* out, const int* optional) {
  *out *= optional != nullptr ? *optional : 2;
}

namespace {

int* result;
int* global;
int* volatile no_bias;
volatile int three = 3;

NOINLINE int* Allocate(size_t bytes) {
  int* block = nullptr;
  (void)GPU(Malloc)(&block, bytes);  // site: helper
  return block;
}

NOINLINE GPU(Error_t) TryToAllocate(int** block, size_t bytes) { return GPU(Malloc)(block, bytes); }
NOINLINE void Log(int status) { std::printf("status %d\n", status); }
NOINLINE bool HasGlobal() { return global != nullptr; }

struct Buffer {
  explicit Buffer(size_t bytes) { (void)GPU(Malloc)(&data, bytes); }
  ~Buffer() {
    if (data != nullptr) (void)GPU(Free)(data);
  }
  bool ok() const { return data != nullptr; }

  long tag = 1;
  int* data = nullptr;
};

struct Free {
  void operator()(int* block) const { (void)GPU(Free)(block); }
};

struct Resource {
  virtual ~Resource() = default;
  virtual bool ok() const { return data != nullptr; }

  int* data = nullptr;
};
std::unique_ptr<Resource> (*volatile make_resource)() = [] { return std::make_unique<Resource>(); };

// These deal with it.

void Halves() {
  int* block = nullptr;
  for (size_t bytes = kTooMuch; GPU(Malloc)(&block, bytes) != 0;) bytes >>= 16;
  store<<<1, 1>>>(block, 1);
  add<<<1, 1>>>(result, no_bias);
}

void RetriesUnchecked() {
  int* block = nullptr;
  (void)GPU(Malloc)(&block, kTooMuch);
  (void)GPU(Malloc)(&block, 64);
  add<<<1, 1>>>(result, no_bias);
}

void ChecksTheCode() {
  int* workspace = nullptr;
  if (GPU(Malloc)(&workspace, kTooMuch) != 0) std::puts("no workspace");
  add<<<1, 1>>>(result, workspace);
}

void ChecksAWrappersCode() {
  int* workspace = nullptr;
  Log(TryToAllocate(&workspace, kTooMuch));
  add<<<1, 1>>>(result, workspace);
}

void ChecksTheCodeLater() {
  int* workspace = nullptr;
  const int status = GPU(Malloc)(&workspace, kTooMuch);
  add<<<1, 1>>>(result, workspace);
  Log(status);
}

template <auto Read>
void ReadsTheLastError() {
  int* workspace = nullptr;
  (void)GPU(Malloc)(&workspace, kTooMuch);
  Log(Read());
  add<<<1, 1>>>(result, workspace);
}

void ReadsItOutOfSight() {
  int* workspace = nullptr;
  void (*volatile read)() = [] { Log(GPU(GetLastError)()); };
  (void)GPU(Malloc)(&workspace, kTooMuch);
  read();
  add<<<1, 1>>>(result, workspace);
}

void TestsThePointer() {
  int* workspace = nullptr;
  (void)GPU(Malloc)(&workspace, kTooMuch);
  if (workspace == nullptr) std::puts("no workspace");
  add<<<1, 1>>>(result, workspace);
}

void TestsAHelpersPointer() {
  int* workspace = Allocate(kTooMuch);
  if (workspace != nullptr) {
    store<<<1, 1>>>(workspace, 1);
  } else {
    add<<<1, 1>>>(result, no_bias);
  }
}

void TestsAGlobal() {
  (void)GPU(Malloc)(&global, kTooMuch);
  Log(HasGlobal());
  add<<<1, 1>>>(result, global);
}

void TestsAMember() {
  const Buffer workspace(kTooMuch);
  Log(workspace.ok());
  add<<<1, 1>>>(result, workspace.data);
}

void TestsASmartPointer() {
  const std::unique_ptr<int, Free> workspace(Allocate(kTooMuch));
  if (!workspace) std::puts("no workspace");
  add<<<1, 1>>>(result, workspace.get());
}

void TestsInTheHeap() {
  const auto outer = std::make_unique<std::unique_ptr<Resource>>(make_resource());
  (void)GPU(Malloc)(&(*outer)->data, kTooMuch);
  Log((*outer)->ok());
  add<<<1, 1>>>(result, (*outer)->data);
}

void TestsAnArray() {
  int* blocks[8] = {};
  for (int i = 0; i < three; ++i) (void)GPU(Malloc)(&blocks[i], i == 2 ? kTooMuch : 64);
  for (int i = 0; i < three; ++i) Log(blocks[i] != nullptr);
  add<<<1, 1>>>(result, blocks[2]);
}

void TestsAVector() {
  std::vector<int*> blocks(three + 3, result);
  blocks[5] = nullptr;
  (void)GPU(Malloc)(&blocks[5], kTooMuch);
  for (int* block : blocks) Log(block != nullptr);
  add<<<1, 1>>>(result, blocks[5]);
}

void TestsInAHashTable() {
  std::unordered_map<int, int*> blocks;
  (void)GPU(Malloc)(&blocks[+three], kTooMuch);
  Log(blocks[+three] != nullptr);
  add<<<1, 1>>>(result, blocks[+three]);
}

void TestsInASwitch() {
  int* workspace = Allocate(kTooMuch);
  switch (three) {
    case 0:
      std::puts("none");
      break;
    case 1:
      Log(1);
      break;
    case 2:
      std::putchar('2');
      break;
    case 3:
      Log(workspace != nullptr);
      break;
    case 4:
      std::fflush(stdout);
      break;
    case 5:
      three = 9;
      break;
    default:
      break;
  }
  add<<<1, 1>>>(result, workspace);
}

void TestsInACallback() {
  int* workspace = Allocate(kTooMuch);
  const std::function<bool()> has_workspace = [&] { return workspace != nullptr; };
  Log(has_workspace());
  add<<<1, 1>>>(result, workspace);
}

void TestsItLater() {
  const std::vector<int*> biases(three);
  int* cache = Allocate(kTooMuch);
  add<<<1, 1>>>(result, biases[three - 1]);
  if (cache != nullptr) store<<<1, 1>>>(cache, 1);
}

void LearnsFromASet() {
  static const std::vector<int*> biases(three);
  int* cache = Allocate(kTooMuch);
  Log(GPU(Memset)(cache, 0, 4) != 0);
  add<<<1, 1>>>(result, biases[three - 1]);
}

void PassesATag() {
  int* block = nullptr;
  Log(GPU(Malloc)(&block, kTooMuch));
  add_tag<<<1, 1>>>(result, reinterpret_cast<void*>(7));
}

void ThrowsItsOwn() {
  try {
    int* workspace = Allocate(kTooMuch);
    if (workspace == nullptr) throw std::runtime_error("no workspace");
    store<<<1, 1>>>(workspace, 1);
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
    add<<<1, 1>>>(result, no_bias);
  }
}

void KeepsItsOldBlock() {
  int* block = DeviceMemory();
  int* const old = block;
  (void)GPU(Malloc)(&block, kTooMuch);
  store<<<1, 1>>>(old, 1);
}

void NeverNeedsIt() {
  scale<<<1, 1>>>(result, no_bias);
  Allocate(kTooMuch);
  add<<<1, 1>>>(result, nullptr);
  scale<<<1, 1>>>(result, no_bias);
  store_untyped<<<1, 1>>>(0, result);
  store_in_view<<<1, 1>>>({0, result, 0});
}

// These ignore it.

void PassesNull() {
  int* block = nullptr;
  (void)GPU(Malloc)(&block, kTooMuch);  // site: failure
  store<<<1, 1>>>(block, 7);            // site: launch
}

void PassesAnOffset() {
  int* block = nullptr;
  Log(GPU(Malloc)(&block, kTooMuch));
  store<<<1, 1>>>(block + 1'000'000, 7);
}

void PassesAStalePointer() {
  int* block = DeviceMemory();
  MUST(GPU(Free)(block));
  (void)GPU(Malloc)(&block, kTooMuch);
  store<<<1, 1>>>(block, 7);
}

void PassesAStaleOffset() {
  int* block = DeviceMemory();
  MUST(GPU(Free)(block));
  Log(GPU(Malloc)(&block, kTooMuch));
  store<<<1, 1>>>(block + 4, 7);
}

void CopiesFirst() {
  int* block = nullptr;
  const int value = 1;
  (void)TryToAllocate(&block, kTooMuch);
  (void)GPU(Memcpy)(block, &value, sizeof value, GPU(MemcpyHostToDevice));
  store<<<1, 1>>>(block, 7);
  if (block != nullptr) (void)GPU(Free)(block);
}

void AllocatesMoreFirst() {
  int* large = Allocate(kTooMuch);
  int* small = Allocate(64);
  store<<<1, 1>>>(small, 7);
  store<<<1, 1>>>(large, 7);
}

void ReusesTheVariable() {
  int* block = nullptr;
  (void)GPU(Malloc)(&block, kTooMuch);
  int* const large = block;
  (void)GPU(Malloc)(&block, 64);
  store<<<1, 1>>>(large, 7);
}

void AllocatesInALoop() {
  int* blocks[8];
  for (int i = 0; i < three; ++i) blocks[i] = Allocate(i == 0 ? kTooMuch : 64);
  store<<<1, 1>>>(blocks[0], 7);
}

void PassesFromTheHeap() {
  const auto outer = std::make_unique<std::unique_ptr<Resource>>(make_resource());
  (void)GPU(Malloc)(&(*outer)->data, kTooMuch);
  std::cerr << "allocated" << std::endl;
  store<<<1, 1>>>((*outer)->data, 7);
}

void PassesANumber() { store_at<<<1, 1>>>(reinterpret_cast<uintptr_t>(Allocate(kTooMuch))); }

void CatchesAndGoesOn() {
  int* block = Allocate(kTooMuch);
  try {
    store<<<1, 1>>>(block, 7);
  } catch (const std::exception&) {
    std::puts("going on");
  }
  store_again<<<1, 1>>>(block);
}

void PassesAMember() {
  const Buffer buffer(kTooMuch);
  store<<<1, 1>>>(buffer.data, 7);
}

void PassesAnElement() {
  std::vector<int*> blocks;
  blocks.push_back(Allocate(kTooMuch));
  store<<<1, 1>>>(blocks[0], 7);
}

void PassesAStruct() { store_in_view<<<1, 1>>>({1, Allocate(kTooMuch), 1}); }
void PassesItUntyped() { store_untyped<<<1, 1>>>(0, Allocate(kTooMuch)); }

void AllocatesInAStream() {
  void* block = nullptr;
  const auto stream = NewStream();
  (void)GPU(MallocAsync)(&block, kTooMuch, stream);
  store<<<1, 1, 0, stream>>>(static_cast<int*>(block), 7);
}

void AllocatesOnAnotherThread() {
  store<<<1, 1>>>(result, 0);
  std::thread([] {
    (void)GPU(Malloc)(&global, kTooMuch);
    std::fflush(stdout);
  }).join();
  store<<<1, 1>>>(global, 7);
}

void CapturesTheLaunch() {
  const auto stream = NewStream();
  int* block = Allocate(kTooMuch);
  GPU(Graph_t) graph = nullptr;
  GPU(GraphExec_t) exec = nullptr;
  MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeRelaxed)));
  add<<<1, 1, 0, stream>>>(result, nullptr);
  store<<<1, 1, 0, stream>>>(block, 7);
  MUST(GPU(StreamEndCapture)(stream, &graph));
  MUST(GPU(GraphInstantiateWithFlags)(&exec, graph, 0));
  MUST(GPU(GraphLaunch)(exec, stream));
  (void)GPU(StreamSynchronize)(stream);
}

void AddsANode() {
  int* block = Allocate(kTooMuch);
  void* arguments[] = {&block};
  GPU(KernelNodeParams) kernel = {};
  kernel.func = reinterpret_cast<void*>(store_again);
  kernel.gridDim = kernel.blockDim = dim3(1);
  kernel.kernelParams = arguments;
  GPU(Graph_t) graph = nullptr;
  GPU(GraphNode_t) node = nullptr;
  MUST(GPU(GraphCreate)(&graph, 0));
  Log(GPU(GraphAddKernelNode)(&node, graph, nullptr, 0, &kernel));
}

void KeepsLaunching() {
  int* block = Allocate(kTooMuch);
  store<<<1, 1>>>(block, 7);
  Log(GPU(PeekAtLastError)());
  Log(GPU(GetLastError)());
  Log(GPU(GetLastError)());
  store_again<<<1, 1>>>(block);
}

template <class Exception>
NOINLINE void Catching(void (*way)()) {
  try {
    way();
  } catch (const Exception& error) {
    std::printf("caught: %s\n", error.what());
  }
}

NOINLINE void CatchingAll(void (*way)()) {
  try {
    way();
  } catch (...) {
    std::puts("caught: anything");
  }
}

NOINLINE void InNoexcept(void (*way)()) noexcept { way(); }

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> ways = {
      {"halves", Halves},
      {"retries-unchecked", RetriesUnchecked},
      {"code", ChecksTheCode},
      {"wrappers-code", ChecksAWrappersCode},
      {"code-later", ChecksTheCodeLater},
      {"last-error", ReadsTheLastError<GPU(GetLastError)>},
      {"peek", ReadsTheLastError<GPU(PeekAtLastError)>},
      {"last-error-elsewhere", ReadsItOutOfSight},
      {"pointer", TestsThePointer},
      {"helpers-pointer", TestsAHelpersPointer},
      {"global", TestsAGlobal},
      {"member", TestsAMember},
      {"smart-pointer", TestsASmartPointer},
      {"heap", TestsInTheHeap},
      {"array", TestsAnArray},
      {"vector", TestsAVector},
      {"hash-table", TestsInAHashTable},
      {"switch", TestsInASwitch},
      {"callback", TestsInACallback},
      {"later", TestsItLater},
      {"set", LearnsFromASet},
      {"tag", PassesATag},
      {"own-exception", ThrowsItsOwn},
      {"old-block", KeepsItsOldBlock},
      {"unneeded", NeverNeedsIt},
      {"null", PassesNull},
      {"offset", PassesAnOffset},
      {"stale", PassesAStalePointer},
      {"stale-offset", PassesAStaleOffset},
      {"copy-first", CopiesFirst},
      {"more-first", AllocatesMoreFirst},
      {"reused", ReusesTheVariable},
      {"loop", AllocatesInALoop},
      {"in-heap", PassesFromTheHeap},
      {"number", PassesANumber},
      {"goes-on", CatchesAndGoesOn},
      {"in-member", PassesAMember},
      {"in-vector", PassesAnElement},
      {"in-struct", PassesAStruct},
      {"untyped", PassesItUntyped},
      {"async", AllocatesInAStream},
      {"other-thread", AllocatesOnAnotherThread},
      {"captured", CapturesTheLaunch},
      {"node", AddsANode},
      {"keeps-launching", KeepsLaunching},
  };
  const auto way = ways.at(Mode(argc, argv));
  const std::string handler = argc > 2 ? argv[2] : "none";
  result = DeviceMemory();
  MUST(GPU(Memset)(result, 0, sizeof *result));

  if (handler == "none") way();
  if (handler == "bad_alloc") Catching<std::bad_alloc>(way);
  if (handler == "exception") Catching<std::exception>(way);
  if (handler == "all") CatchingAll(way);
  if (handler == "noexcept") InNoexcept(way);

  std::printf("last error %d\n", GPU(GetLastError)());
  add<<<1, 1>>>(result, result);
  int value = 0;
  const int status = GPU(DeviceSynchronize)();
  if (status == 0) MUST(GPU(Memcpy)(&value, result, sizeof value, GPU(MemcpyDeviceToHost)));
  std::printf("result %d, context %s\n", value, status == 0 ? "lives" : "lost");
}

// Runs a program of GPU calls, which programs.py describes.
//
//   host FILE      runs it; a call that fails, other than by the fault, gives exit status 2
//   host --serve   reads lines of FILE, ERROR-FILE and NAME=value..., with tabs between. Runs each
//                  in a forked child, which is far cheaper than a new process, and prints its
//                  status
//   host --record FILE   records the interprocess event whose handle is in FILE
#include <cuda.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "tests/sim/foreign_kernel.h"
#include "tests/sim/model/pace.h"

namespace gpuguard::property {
namespace {

using Words = std::vector<std::string>;

constexpr int kKernels = 16;
constexpr int kThreads = 4;
constexpr int kDevices = 2;
constexpr size_t kBufferBytes = 80 << 10;
constexpr unsigned kPatienceSeconds = 120;

struct Line {
  int thread = 0;
  int site = 0;
  Words words;  // The verb, and then its operands.
  std::string text;

  const std::string& operator[](size_t i) const { return words.at(i); }
  int Number(size_t i) const { return std::stoi(words.at(i)); }
};

std::map<std::string, sim::ForeignKernel> kernels;
std::atomic<bool> faulted;
thread_local int device = 0;
char pageable[kThreads][kBufferBytes];
void* on_device[kDevices];
void* pinned;

Words Split(const std::string& text, char separator) {
  Words words;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end != start) words.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

[[noreturn]] void Quit(const std::string& why) {
  std::cerr << why << '\n';
  _exit(2);
}

template <class Handle>
Handle& Named(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, Handle> handles;
  const std::lock_guard lock(mutex);
  return handles[name];
}

cudaEvent_t& Event(const std::string& name) { return Named<cudaEvent_t>(name); }
cudaGraphExec_t& Exec(const std::string& name) { return Named<cudaGraphExec_t>(name); }
cudaGraph_t& Graph(const std::string& name) { return Named<cudaGraph_t>(name); }

cudaStream_t Stream(const std::string& name) {
  if (name == "null") return nullptr;
  if (name == "legacy") return cudaStreamLegacy;
  return name == "own" ? cudaStreamPerThread : Named<cudaStream_t>(name);
}

// Once a fault has made the calls fail, the result is null.
cudaGraphNode_t Node(const std::string& path) {
  const Words parts = Split(path, '.');
  cudaGraph_t graph = Graph(parts[0]);
  cudaGraphNode_t node = nullptr;
  for (const std::string& index : std::span(parts).subspan(1)) {
    if (node != nullptr) cudaGraphChildGraphNodeGetGraph(node, &graph);
    std::array<cudaGraphNode_t, 64> nodes{};
    size_t count = nodes.size();
    cudaGraphGetNodes(graph, nodes.data(), &count);
    node = nodes.at(std::stoi(index));
  }
  return node;
}

// The kernel and the size that start at word `at`.
struct KernelCall {
  KernelCall(const Line& line, size_t at) : size(line.Number(at + 1)) {
    node = {const_cast<void*>(kernels.at(line[at]).entry()), dim3(size), 32, 0, arguments, nullptr};
  }

  void* data = on_device[device];
  int size;
  void* arguments[2] = {&data, &size};
  cudaKernelNodeParams node{};
};

cudaError_t Launch(const Line& line) {
  const KernelCall call(line, line.words.size() - 2);
  const cudaKernelNodeParams& node = call.node;
  if (line[0] == "launch") {
    return cudaLaunchKernel(node.func, node.gridDim, 32, node.kernelParams, 0, Stream(line[1]));
  }
  cudaLaunchAttribute attribute{};
  if (line[0] == "early-launch") {
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  } else if (line[3] == "programmatic") {
    attribute.id = cudaLaunchAttributeProgrammaticEvent;
    attribute.val.programmaticEvent = {Event(line[2]), 0, 1};
  } else {
    attribute.id = cudaLaunchAttributeLaunchCompletionEvent;
    attribute.val.launchCompletionEvent = {Event(line[2]), 0};
  }
  const cudaLaunchConfig_t config{node.gridDim, 32, 0, Stream(line[1]), &attribute, 1};
  return cudaLaunchKernelExC(&config, node.func, node.kernelParams);
}

cudaError_t Copy(const Line& line, const std::string& route, size_t bytes, bool blocking) {
  const auto end = [&](char place) -> void* {
    return place == 'd' ? on_device[device] : place == 'p' ? pinned : pageable[line.thread];
  };
  // A blocking copy may give another route as its direction.
  const std::string& said = blocking && line.words.size() > 3 ? line[3] : route;
  const cudaMemcpyKind kind = said == "default" ? cudaMemcpyDefault
                              : said[0] != 'd'  ? cudaMemcpyHostToDevice
                              : said[2] != 'd'  ? cudaMemcpyDeviceToHost
                                                : cudaMemcpyDeviceToDevice;
  if (blocking) return cudaMemcpy(end(route[2]), end(route[0]), bytes, kind);
  return cudaMemcpyAsync(end(route[2]), end(route[0]), bytes, kind, Stream(line[1]));
}

cudaError_t AddNode(const Line& line) {
  cudaGraph_t graph = Graph(line[1]);
  std::vector<cudaGraphNode_t> before;
  for (const std::string& index : Split(line[2], ',')) {
    if (index != "-") before.push_back(Node(line[1] + "." + index));
  }
  cudaGraphNode_t node = nullptr;
  const auto add = [&](auto function, auto... rest) {
    return function(&node, graph, before.data(), before.size(), rest...);
  };
  if (line[3] == "empty") return add(cudaGraphAddEmptyNode);
  if (line[3] == "child") return add(cudaGraphAddChildGraphNode, Graph(line[4]));
  if (line[3] == "set") {
    const cudaMemsetParams set{on_device[device], 0, 0, 1, static_cast<size_t>(line.Number(4)), 1};
    return add(cudaGraphAddMemsetNode, &set);
  }
  const KernelCall call(line, 3);
  return add(cudaGraphAddKernelNode, &call.node);
}

// For a call that the program knows will be refused.
cudaError_t Refused(cudaError_t result, const Line& line) {
  if (result == cudaSuccess) Quit(line.text + ": succeeded");
  return cudaGetLastError() == cudaErrorIllegalAddress ? result : cudaSuccess;
}

cudaError_t Update(const Line& line) {
  cudaGraphExecUpdateResultInfo info{};
  return cudaGraphExecUpdate(Exec(line[1]), Graph(line[2]), &info);
}

#define TRY(call) \
  if (const auto error = static_cast<cudaError_t>(call)) return error

// An executable graph whose one node records an event. There are many ways to make one.
cudaError_t MakeRecorder(cudaGraphExec_t& exec, cudaEvent_t event, const std::string& way) {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphNodeParams any{};
  any.type = cudaGraphNodeTypeEventRecord;
  any.eventRecord.event = event;
  if (way == "captured") {
    TRY(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeRelaxed));
    TRY(cudaEventRecordWithFlags(event, cudaStreamPerThread, cudaEventRecordExternal));
    TRY(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  } else {
    TRY(cudaGraphCreate(&graph, 0));
    if (way.starts_with("set")) TRY(cudaEventCreate(&event));
    TRY(way == "generic" ? cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &any)
                         : cudaGraphAddEventRecordNode(&node, graph, nullptr, 0, event));
  }
  if (way == "set") TRY(cudaGraphNodeSetParams(node, &any));
  TRY(cudaGraphInstantiate(&exec, graph, 0));
  return way == "set-exec" ? cudaGraphExecNodeSetParams(exec, node, &any) : cudaSuccess;
}

cudaError_t InstantiateKernel(cudaGraphExec_t& exec, const cudaKernelNodeParams& kernel,
                              uint64_t flags, bool with_params) {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  TRY(cudaGraphCreate(&graph, 0));
  TRY(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  cudaGraphInstantiateParams params{};
  params.flags = flags;
  TRY(with_params ? cudaGraphInstantiateWithParams(&exec, graph, &params)
                  : cudaGraphInstantiate(&exec, graph, flags));
  return cudaGraphUpload(exec, cudaStreamPerThread);
}

cudaError_t GraphCall(const Line& line) {
  const std::string& verb = line[0];
  if (verb == "recorder") return MakeRecorder(Exec(line[1]), Event(line[2]), line[3]);
  if (verb == "device-graph") {
    const KernelCall call(line, 3);
    return InstantiateKernel(Exec(line[1]), call.node, cudaGraphInstantiateFlagDeviceLaunch,
                             line[2] == "params");
  }
  if (verb == "launcher") {
    void* arguments[] = {&Exec(line[2])};
    void* entry = const_cast<void*>(kernels.at("tail_launch").entry());
    return InstantiateKernel(Exec(line[1]), {entry, 1, 1, 0, arguments, nullptr}, 0, false);
  }
  if (verb == "capture") {
    const auto mode = line[2] == "global"  ? cudaStreamCaptureModeGlobal
                      : line[2] == "local" ? cudaStreamCaptureModeThreadLocal
                                           : cudaStreamCaptureModeRelaxed;
    return cudaStreamBeginCapture(Stream(line[1]), mode);
  }
  if (verb == "end-capture") return cudaStreamEndCapture(Stream(line[1]), &Graph(line[2]));
  if (verb == "graph") return cudaGraphCreate(&Graph(line[1]), 0);
  if (verb == "node") return AddNode(line);
  if (verb == "clone") return cudaGraphClone(&Graph(line[1]), Graph(line[2]));
  if (verb == "instantiate") return cudaGraphInstantiate(&Exec(line[1]), Graph(line[2]), 0);
  if (verb == "replay") return cudaGraphLaunch(Exec(line[2]), Stream(line[1]));
  if (verb == "update") return Update(line);
  if (verb == "bad-update") return Refused(Update(line), line);
  if (verb == "enable")
    return cudaGraphNodeSetEnabled(Exec(line[1]), Node(line[2]), line.Number(3));
  if (verb == "drop-graph") return cudaGraphDestroy(Graph(line[1]));
  if (verb == "drop-exec") return cudaGraphExecDestroy(Exec(line[1]));
  if (verb == "edit") {
    const KernelCall call(line, 2);
    return cudaGraphKernelNodeSetParams(Node(line[1]), &call.node);
  }
  if (verb == "edit-exec") {
    const KernelCall call(line, 3);
    return cudaGraphExecKernelNodeSetParams(Exec(line[1]), Node(line[2]), &call.node);
  }
  if (verb == "edit-child") {
    return cudaGraphExecChildGraphNodeSetParams(Exec(line[1]), Node(line[2]), Graph(line[3]));
  }
  if (verb != "count") Quit(line.text + ": unknown verb");
  size_t count = 0;
  const cudaError_t result = cudaGraphGetNodes(Graph(line[1]), nullptr, &count);
  if (result == cudaSuccess && line[2] != std::to_string(count)) Quit(line.text + ": it differs");
  return result;
}

template <class Function>
Function* FromDriver(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault);
  if (function == nullptr) Quit(std::string("the driver has no ") + name);
  return reinterpret_cast<Function*>(function);
}
#define DRIVER(name) FromDriver<decltype(name)>(#name)

cudaError_t MakeGreenContext(CUgreenCtx& green) {
  CUdevResource resource{};
  CUdevResourceDesc descriptor = nullptr;
  TRY(DRIVER(cuDeviceGetDevResource)(device, &resource, CU_DEV_RESOURCE_TYPE_SM));
  TRY(DRIVER(cuDevResourceGenerateDesc)(&descriptor, &resource, 1));
  TRY(DRIVER(cuGreenCtxCreate)(&green, descriptor, device, CU_GREEN_CTX_DEFAULT_STREAM));
  return cudaSuccess;
}

// The first operand is `primary`, or a green context. Its last may ask for that to be converted.
cudaError_t ContextCall(const Line& line) {
  const std::string& verb = line[0];
  CUgreenCtx& green = Named<CUgreenCtx>(line[1]);
  if (verb == "context") return MakeGreenContext(green);
  const bool converted = line[1] == "primary" || line.words.back() == "converted";
  CUcontext context = nullptr;
  if (line[1] == "primary") {
    TRY(cudaSetDevice(device));
    TRY(DRIVER(cuCtxGetCurrent)(&context));
  } else if (converted) {
    TRY(DRIVER(cuCtxFromGreenCtx)(&context, green));
  }
  if (verb == "context-sync") {
    TRY(FromDriver<CUresult(CUcontext)>("cuCtxSynchronize")(context));
  } else if (verb == "context-record") {
    TRY(converted ? DRIVER(cuCtxRecordEvent)(context, Event(line[2]))
                  : DRIVER(cuGreenCtxRecordEvent)(green, Event(line[2])));
  } else if (verb == "context-wait") {
    TRY(converted ? DRIVER(cuCtxWaitEvent)(context, Event(line[2]))
                  : DRIVER(cuGreenCtxWaitEvent)(green, Event(line[2])));
  } else if (converted) {
    TRY(DRIVER(cuCtxSetCurrent)(context));
    TRY(cudaStreamCreateWithFlags(&Named<cudaStream_t>(line[2]), cudaStreamNonBlocking));
    TRY(cudaSetDevice(device));
  } else {
    TRY(DRIVER(cuGreenCtxStreamCreate)(&Named<cudaStream_t>(line[2]), green, CU_STREAM_NON_BLOCKING,
                                       0));
  }
  return cudaSuccess;
}

cudaError_t RecordInAnotherProcess(cudaEvent_t event) {
  cudaIpcEventHandle_t handle{};
  TRY(cudaIpcGetEventHandle(&handle, event));
  const int file = memfd_create("handle", 0);
  std::string words[] = {"/proc/self/exe", "--record", "/proc/self/fd/" + std::to_string(file)};
  char* arguments[] = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  if (write(file, &handle, sizeof handle) != sizeof handle ||
      posix_spawn(&child, arguments[0], nullptr, nullptr, arguments, environment.data()) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    Quit("another process could not record the event");
  }
  close(file);
  return cudaSuccess;
}

cudaError_t RecordForParent(const char* path) {
  cudaIpcEventHandle_t handle{};
  std::ifstream(path).read(handle.reserved, sizeof handle.reserved);
  cudaEvent_t event = nullptr;
  TRY(cudaIpcOpenEventHandle(&event, handle));
  TRY(cudaEventRecord(event, nullptr));
  return cudaDeviceSynchronize();
}

cudaError_t Call(const Line& line) {
  const std::string& verb = line[0];
  if (verb == "launch" || verb == "early-launch" || verb == "event-launch") return Launch(line);
  if (verb.starts_with("context")) return ContextCall(line);
  if (verb == "record-elsewhere") return RecordInAnotherProcess(Event(line[1]));
  if (verb == "nest-launches") return cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 64);
  if (verb == "wait-value") {
    TRY(cudaSetDevice(device));  // The driver needs a context on this thread.
    // All that the program copies is zeros.
    return static_cast<cudaError_t>(DRIVER(cuStreamWaitValue32)(
        Stream(line[1]), reinterpret_cast<CUdeviceptr>(pinned), 0, CU_STREAM_WAIT_VALUE_GEQ));
  }
  if (verb == "bad-launch") return Refused(kernels.at(line[2]).Launch(Stream(line[1]), 0), line);
  if (verb == "copy") return Copy(line, line[2], line.Number(3), false);
  if (verb == "blocking-copy") return Copy(line, line[1], line.Number(2), true);
  if (verb == "set") return cudaMemsetAsync(on_device[device], 0, line.Number(2), Stream(line[1]));
  if (verb == "blocking-set") return cudaMemset(on_device[device], 0, line.Number(1));
  if (verb == "callback")
    return cudaLaunchHostFunc(
        Stream(line[1]), [](void*) {}, nullptr);
  if (verb == "device") return cudaSetDevice(device = line.Number(1));
  if (verb == "sync-device") return cudaDeviceSynchronize();
  if (verb == "sync") return cudaStreamSynchronize(Stream(line[1]));
  if (verb == "query") return cudaStreamQuery(Stream(line[1]));
  if (verb == "record") return cudaEventRecord(Event(line[2]), Stream(line[1]));
  if (verb == "wait") return cudaStreamWaitEvent(Stream(line[1]), Event(line[2]), 0);
  if (verb == "sync-event") return cudaEventSynchronize(Event(line[1]));
  if (verb == "query-event") return cudaEventQuery(Event(line[1]));
  if (verb == "drop-stream") return cudaStreamDestroy(Stream(line[1]));
  if (verb == "drop-event") return cudaEventDestroy(Event(line[1]));
  if (verb == "stream") {
    const unsigned flags = line[2] == "blocking" ? cudaStreamDefault : cudaStreamNonBlocking;
    return cudaStreamCreateWithFlags(&Named<cudaStream_t>(line[1]), flags);
  }
  if (verb == "event") {
    const unsigned flags = (line[2] == "timed" ? cudaEventDefault : cudaEventDisableTiming) |
                           (line[2] == "shared" ? cudaEventInterprocess : 0);
    return cudaEventCreateWithFlags(&Event(line[1]), flags);
  }
  if (verb == "buffers") {
    if (pinned == nullptr) cudaHostAlloc(&pinned, kBufferBytes, cudaHostAllocPortable);
    return cudaMalloc(&on_device[device], kBufferBytes);
  }
  if (verb == "scratch") {
    void* block = nullptr;
    const cudaError_t result = cudaMallocAsync(&block, 256, Stream(line[1]));
    return result != cudaSuccess ? result : cudaFreeAsync(block, Stream(line[1]));
  }
  if (verb != "die") return GraphCall(line);
  sim::FinishEverything();
  raise(SIGKILL);
  return cudaSuccess;
}

// Each is a call site of its own.
template <int kSite>
[[gnu::noinline]] void AtSite(const Line& line) {
  static std::atomic<int> keeps_copies_apart;
  const cudaError_t result = Call(line);
  ++keeps_copies_apart;
  if (result == cudaErrorIllegalAddress) faulted = true;
  // A call that gave the fault may have left another thread without a handle.
  if (result != cudaSuccess && result != cudaErrorNotReady && !faulted) {
    Quit(line.text + ": " + cudaGetErrorName(result));
  }
}

[[gnu::noinline]] void RunLines(std::span<const Line> lines, int thread) {
  constexpr std::array kSites = {AtSite<0>, AtSite<1>, AtSite<2>, AtSite<3>};
  for (const Line& line : lines) {
    if (line.thread == thread && !faulted) kSites.at(line.site)(line);
  }
}

class Worker {
 public:
  explicit Worker(int number) : thread_(&Worker::Serve, this, number) {}
  ~Worker() {
    Start({});
    thread_.join();
  }

  void Start(std::span<const Line> lines) {
    lines_ = lines;
    Signal(true);
  }
  void Finish() { Await(false); }

 private:
  void Serve(int number) {
    for (Await(true); !lines_.empty(); Await(true)) {
      RunLines(lines_, number);
      Signal(false);
    }
  }
  void Signal(bool busy) {
    const std::lock_guard lock(mutex_);
    busy_ = busy;
    changed_.notify_all();
  }
  void Await(bool busy) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return busy_ == busy; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool busy_ = false;
  std::span<const Line> lines_;
  std::thread thread_;
};

void SetVariables(std::span<const std::string> settings, bool replace) {
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    setenv(setting.substr(0, equals).c_str(), &setting[equals + 1], replace ? 1 : 0);
  }
}

std::vector<Line> Load(const std::string& path) {
  std::ifstream file(path);
  if (!file) Quit("cannot read " + path);
  std::vector<Line> lines;
  for (std::string text; std::getline(file, text);) {
    const Words words = Split(text, ' ');
    if (words.empty() || text[0] == '#') continue;
    if (text.starts_with("SIMGPU_")) {
      SetVariables(words, false);
    } else if (words.size() == 1) {
      lines.push_back({-1, 0, words, text});
    } else {
      lines.push_back({words[0].at(1) - '0', words[1].at(1) - '0',
                       Words(words.begin() + 2, words.end()), text});
    }
  }
  return lines;
}

void Run(const std::string& path) {
  const std::vector<Line> lines = Load(path);
  std::map<int, Worker> workers;
  for (auto from = lines.begin(); from != lines.end() && !faulted;) {
    if ((*from)[0] == "exit") {
      workers.erase((from++)->thread);
      continue;
    }
    const bool together = (*from)[0] == "together";
    const auto to = std::find_if(from + 1, lines.end(), [&](const Line& line) {
      return together ? line[0] == "join" : line.thread != from->thread || line[0] == "exit";
    });
    const std::span<const Line> part(from, to);
    std::vector<Worker*> started;
    sim::SetJitter(together);
    for (int number = 1; number < kThreads; ++number) {
      if (std::ranges::count(part, number, &Line::thread) == 0) continue;
      started.push_back(&workers.try_emplace(number, number).first->second);
      started.back()->Start(part);
    }
    RunLines(part, 0);
    for (Worker* worker : started) worker->Finish();
    from = together && to != lines.end() ? to + 1 : to;
  }
}

// Returns in each child, with its file; and with nothing at the end of the input.
std::string Serve() {
  for (std::string request; std::getline(std::cin, request);) {
    const Words words = Split(request, '\t');
    const pid_t child = fork();
    if (child == 0) {
      dup2(open(words.at(1).c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
      // Or else its exit would wind a file of requests back.
      close(STDIN_FILENO);
      SetVariables(std::span(words).subspan(2), true);
      alarm(kPatienceSeconds);
      return words[0];
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) Quit("cannot fork");
    std::cout << (WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status)) << std::endl;
  }
  return "";
}

int Main(const std::string& argument) {
  static std::array<std::string, kKernels> names;
  for (int i = 0; i < kKernels; ++i) {
    const std::string name = "k" + std::to_string(i);
    names[i] = "_Z" + std::to_string(name.size()) + name + "Pfi";
    kernels.try_emplace(name, names[i].c_str(), sim::Parameters<float*, int>());
  }
  kernels.try_emplace("tail_launch", "tail_launch", sim::Parameters<cudaGraphExec_t>());
  const std::string path = argument == "--serve" ? Serve() : argument;
  if (!path.empty()) Run(path);
  return 0;
}

}  // namespace
}  // namespace gpuguard::property

int main(int argc, char** argv) {
  try {
    if (argc == 2) return gpuguard::property::Main(argv[1]);
    if (argc == 3 && std::string_view(argv[1]) == "--record") {
      return gpuguard::property::RecordForParent(argv[2]) == cudaSuccess ? 0 : 2;
    }
    std::cerr << "Usage: host FILE | --serve | --record FILE\n";
  } catch (const std::exception& error) {
    std::cerr << "bad program: " << error.what() << '\n';
  }
  return 2;
}

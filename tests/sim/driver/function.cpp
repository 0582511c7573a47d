#include "tests/sim/driver/function.h"

#include <algorithm>

#include "tests/sim/driver/context.h"
#include "tests/sim/driver/fault.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/options.h"

void CUfunc_st::PlaceCode() {
  using gpuguard::sim::Break;
  constexpr uint64_t kCodeBytes = 0x180;
  constexpr uint64_t kPaddedBytes = 0xa00;
  entry = 0x7f00337a0000 + gpuguard::sim::NextId() * kPaddedBytes;
  words[0] = 0x100000001;
  words[1] = reinterpret_cast<uintptr_t>(kernel.get());
  words[0x38 / 8] = kCodeBytes << 32 | kCodeBytes;
  words[0x60 / 8] = reinterpret_cast<uintptr_t>(code_memory.data());
  words[0x68 / 8] = entry;
  code_memory[0x60 / 8] = code_memory[0xd8 / 8] = entry;
  code_memory[0xe0 / 8] = kPaddedBytes;
  if (gpuguard::sim::Broken(Break::kOtherFunctions)) words[0x68 / 8] += kPaddedBytes;
}

namespace gpuguard::sim {
namespace {

Function& AsFunction(CUfunction handle) {
  Function& function = Handles<Function>::Get(handle);
  Require(function.context != nullptr, CUDA_ERROR_INVALID_HANDLE);
  return function;
}

Function& AsKernel(CUkernel handle) {
  Function& function = Handles<Function>::Get(handle);
  Require(function.context == nullptr, CUDA_ERROR_INVALID_HANDLE);
  return function;
}

int SharedLimit(const Function& function) {
  return std::max(function.shared_limit, function.parent ? function.parent->shared_limit : 0);
}

int GetAttribute(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return kMaxBlockThreads;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return 32;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return kArchitecture;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return SharedLimit(function);
    default:
      Require(attribute < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
}

// The other attributes are hints.
void SetAttribute(Function& function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return;
  Require(value >= 0 && value <= kMaxSharedBytes);
  function.shared_limit = value;
}

void GetParameter(const Function& function, size_t index, size_t* offset, size_t* size) {
  const auto parameters = function.kernel->parameters();
  Require(index < parameters.size());
  Out(offset) = parameters[index].offset;
  OutIfWanted(size, Broken(Break::kWrongLayouts) ? 1 : parameters[index].size);
}

void CheckShape(const Launch& launch) {
  const auto& [grid, block] = std::pair(launch.grid, launch.block);
  Require(std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) > 0);
  Require(grid.x <= INT32_MAX && std::max(grid.y, grid.z) <= kMaxGridYZ);
  Require(std::max(block.x, block.y) <= kMaxBlockThreads && block.z <= kMaxBlockZ);
  Require(block.x * block.y * block.z <= kMaxBlockThreads);
}

std::vector<std::byte> CopyArguments(const Kernel& kernel, void** arguments, void** extra) {
  Require(arguments == nullptr || extra == nullptr);
  if (arguments != nullptr || kernel.parameters().empty()) return kernel.Pack(arguments);
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
  }
  Require(buffer != nullptr && size >= kernel.argument_bytes());
  return {buffer, buffer + kernel.argument_bytes()};
}

// Codes that a launch returns at once. Any other code that is asked for is a fault.
bool RefusesLaunch(int code) {
  return code == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES || code == CUDA_ERROR_OUT_OF_MEMORY ||
         code == CUDA_ERROR_NO_BINARY_FOR_GPU;
}

Function& InstanceOf(Function& kernel, Context& context) {
  CUfunction& instance = kernel.instances[&context];
  if (instance == nullptr) {
    instance = Handles<Function>::Create();
    instance->kernel = kernel.kernel;
    instance->context = &context;
    instance->parent = &kernel;
    instance->PlaceCode();
  }
  return *instance;
}

void Occupancy(int* blocks, CUfunction function, int block_threads) {
  Handles<Function>::Get(function);
  Require(block_threads > 0);
  Out(blocks) = BlocksPerMultiprocessor(block_threads);
}

}  // namespace

int BlocksPerMultiprocessor(uint64_t block_threads) {
  return std::min<int>(kMultiprocessorBlocks, kMultiprocessorThreads / block_threads);
}

void LoadInto(Context& context, Function& function) {
  Function& kernel = function.parent != nullptr ? *function.parent : function;
  if (GetOptions().loading_waits && kernel.loaded_in.insert(&context).second) Synchronize(context);
}

Operation KernelOperation(const CUDA_KERNEL_NODE_PARAMS& parameters, Context& context) {
  Function& function = parameters.func != nullptr ? Handles<Function>::Get(parameters.func)
                                                  : AsKernel(parameters.kern);
  Require(function.context == nullptr || &function.context->whole() == &context.whole(),
          CUDA_ERROR_INVALID_HANDLE);
  const std::shared_ptr<const Kernel> kernel = function.kernel;

  const auto call = std::make_shared<KernelCall>();
  Launch& launch = call->launch;
  launch.device = context.device;
  launch.grid = {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ};
  launch.block = {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ};
  CheckShape(launch);
  Require(parameters.sharedMemBytes <= static_cast<unsigned>(SharedLimit(function)));
  const int code = GetOptions().fault_code;
  Require(!kernel->matches_fault() || !RefusesLaunch(code), static_cast<CUresult>(code));

  launch.arguments = CopyArguments(*kernel, parameters.kernelParams, parameters.extra);
  for (const Parameter& parameter : kernel->parameters()) {
    call->arguments.push_back(&launch.arguments[parameter.offset]);
  }
  call->node = parameters;
  call->node.func = function.context != nullptr ? &function : nullptr;
  call->node.kern = reinterpret_cast<CUkernel>(function.context ? function.parent : &function);
  call->node.ctx = &context;
  call->node.kernelParams = call->arguments.data();
  call->node.extra = nullptr;

  Operation operation{.type = CU_GRAPH_NODE_TYPE_KERNEL, .kernel = call};
  if (kernel->has_twin() || kernel->matches_fault() || !GetOptions().instant) {
    const uint64_t entry = (function.context ? function : InstanceOf(function, context)).entry;
    operation.work = [kernel, call, entry](const Engine& engine) {
      const Outcome outcome = kernel->Run(call->launch, engine.halted);
      const int code = EndKernel(engine, *kernel, call->launch, outcome, entry);
      if (code == 0 || !Broken(Break::kLateFaults)) return code;
      engine.error = code;
      return 0;
    };
  }
  return operation;
}

extern "C" {

CUresult cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  return Call(__func__, [&] {
    Function& kernel = AsKernel(handle);
    Context& context = CurrentContext();
    LoadInto(context, kernel);
    Out(function) = &InstanceOf(kernel, context);
  });
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return Call(__func__, [&] { Out(name) = AsFunction(function).kernel->name().c_str(); });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return Call(__func__, [&] { Out(name) = AsKernel(kernel).kernel->name().c_str(); });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return Call(__func__, [&] { GetParameter(AsFunction(function), index, offset, size); });
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  return Call(__func__, [&] { GetParameter(AsKernel(kernel), index, offset, size); });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return Call(__func__, [&] { Out(value) = GetAttribute(AsFunction(function), attribute); });
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice) {
  return Call(__func__, [&] { Out(value) = GetAttribute(AsKernel(kernel), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return Call(__func__, [&] { SetAttribute(AsFunction(function), attribute, value); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice) {
  return Call(__func__, [&] { SetAttribute(AsKernel(kernel), attribute, value); });
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache) {
  return Call(__func__, [&] { AsFunction(function); });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t) {
  return Call(__func__, [&] { Occupancy(blocks, function, threads); });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function,
                                                              int threads, size_t, unsigned) {
  return Call(__func__, [&] { Occupancy(blocks, function, threads); });
}

}  // extern "C"
}  // namespace gpuguard::sim

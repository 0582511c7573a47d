#include "model/libraries.h"

#include "base/text.h"

namespace gpuguard {
namespace {

constexpr CachingAllocator PyTorch(std::string_view part) {
  return {part, "PyTorch", "torch.cuda.memory_summary() or torch.cuda.memory._dump_snapshot()",
          "call torch.cuda.empty_cache() first, or torch.cuda.set_per_process_memory_fraction()"};
}

constexpr CachingAllocator Xla(std::string_view part) {
  return {part, "XLA", "jax.profiler.save_device_memory_profile()",
          "set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_PYTHON_CLIENT_MEM_FRACTION"};
}

constexpr CachingAllocator CuPy(std::string_view part) {
  return {part, "CuPy", "cupy.get_default_memory_pool().used_bytes()",
          "call that pool's free_all_blocks() first, or set CUPY_GPU_MEMORY_LIMIT"};
}

constexpr CachingAllocator kCachingAllocators[] = {
    PyTorch("/libc10_cuda"),
    PyTorch("/libc10_hip"),
    Xla("/xla_cuda_plugin"),
    Xla("/xla_rocm_plugin"),
    Xla("/xla_extension"),
    CuPy("/cupy_backends/"),
    CuPy("/cupy/cuda/"),
    {"/libtensorflow", "TensorFlow", "tf.config.experimental.get_memory_info()",
     "set TF_FORCE_GPU_ALLOW_GROWTH=true"},
    {"/librmm", "RMM", "rmm.statistics", "lower the pool's maximum_pool_size"},
    {"/libonnxruntime", "ONNX Runtime", "its verbose log", "lower gpu_mem_limit"},
};

constexpr MaskingLibrary kMaskingLibraries[] = {
    {"libcublas", "cublas", "cuBLAS",
     "CUBLAS_STATUS_ALLOC_FAILED or CUBLAS_STATUS_NOT_INITIALIZED"},
    {"libcudnn", "cudnn", "cuDNN", "CUDNN_STATUS_INTERNAL_ERROR or CUDNN_STATUS_NOT_INITIALIZED"},
    {"libnccl", "nccl", "NCCL", "ncclUnhandledCudaError"},
    {"libcufft", "cufft", "cuFFT", "CUFFT_ALLOC_FAILED or CUFFT_INTERNAL_ERROR"},
    {"libcusolver", "cusolver", "cuSOLVER", "CUSOLVER_STATUS_INTERNAL_ERROR"},
    {"libcusparse", "cusparse", "cuSPARSE", "CUSPARSE_STATUS_ALLOC_FAILED"},
    {"libcurand", "curand", "cuRAND", "CURAND_STATUS_ALLOCATION_FAILED"},
    {"libcudss", "cudss", "cuDSS", "CUDSS_STATUS_ALLOC_FAILED"},
    {"librocblas", "rocblas_", "rocBLAS", "rocblas_status_memory_error"},
    {"libhipblas", "hipblas", "hipBLAS", "HIPBLAS_STATUS_ALLOC_FAILED"},
    {"libMIOpen", "miopen", "MIOpen", "miopenStatusUnknownError"},
    {"librccl", "", "RCCL", "ncclUnhandledCudaError"},
};

// As in cublasCreate, but not in a program's own cublas_setup.
bool IsEntryOf(const MaskingLibrary& library, std::string_view function) {
  const std::string_view prefix = library.function_prefix;
  if (prefix.empty() || !function.starts_with(prefix) || function == prefix) return false;
  const char next = function[prefix.size()];
  return prefix.ends_with('_') || (next >= 'A' && next <= 'Z');
}

}  // namespace

std::string LibraryOf(const log::HeapView& heap, log::Site site) {
  for (const log::NativeFrame& frame : heap.Native(site.native).frames) {
    if (frame.module &&
        !StartsWithAny(BaseName(frame.module->path), {"libcudart", "libcuda.so", "libamdhip64"})) {
      return frame.module->path;
    }
  }
  return {};
}

const CachingAllocator* FindCachingAllocator(std::string_view path) {
  for (const CachingAllocator& allocator : kCachingAllocators) {
    if (Contains(path, allocator.path_part)) return &allocator;
  }
  return nullptr;
}

bool IsPyTorchsKernelLibrary(const log::NativeFrame& frame) {
  return frame.module && ContainsAny(frame.module->path, {"/libtorch_cuda", "/libtorch_hip"});
}

bool IsPyTorchAllocator(std::string_view path) {
  const CachingAllocator* allocator = FindCachingAllocator(path);
  return allocator != nullptr && allocator->name == PyTorch("").name;
}

const MaskingLibrary* FindMaskingLibrary(std::string_view path, std::string_view function) {
  for (const MaskingLibrary& library : kMaskingLibraries) {
    if (BaseName(path).starts_with(library.file_prefix) || IsEntryOf(library, function)) {
      return &library;
    }
  }
  return nullptr;
}

}  // namespace gpuguard

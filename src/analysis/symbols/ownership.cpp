#include "analysis/symbols/ownership.h"

#include "base/frames.h"
#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::symbols {

Owner OwnerOfPython(std::string_view file) {
  for (const std::string_view root : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = file.rfind(root); at != std::string_view::npos) {
      return StartsWithAny(file.substr(at + root.size()),
                           {"torch/", "triton/", "numba/", "numba_cuda/", "cupy/", "cuda/", "jax/",
                            "tensorflow/", "einops/"})
                 ? Owner::kFramework
                 : Owner::kPackage;
    }
  }
  return IsInductorsFile(file) || ContainsAny(file, {"/lib/python3", "/lib64/python3", "<frozen ",
                                                     "/torchinductor_", "<eval_with_key>"})
             ? Owner::kFramework
             : Owner::kUser;
}

bool IsInterpreter(std::string_view module) {
  return StartsWithAny(BaseName(module), {"python", "libpython", "libffi", "_ctypes"});
}

bool IsFrameworkModule(std::string_view module) {
  return StartsWithAny(
      BaseName(module),
      {"libc.so",     "libc-2",      "libpthread", "ld-",       "libstdc++", "libc++",
       "libgomp",     "libcuda",     "libcublas",  "libcudnn",  "libcufft",  "libcurand",
       "libcusolver", "libcusparse", "libnccl",    "libamdhip", "libhsa",    "librocblas",
       "libhipblas",  "librccl",     "libMIOpen",  "libtorch",  "libc10",    "__triton_launcher",
       "libgpuguard"});
}

bool IsVendorEntry(const SourceFrame& frame) {
  const std::string name = WithoutTemplates(frame.function);
  if (Contains(name, "__device_stub_")) return true;
  for (const std::string_view vendor : {"cuda", "__cuda", "hip"}) {
    if (name.starts_with(vendor) &&
        StartsWithAny(std::string_view(name).substr(vendor.size()), {"Launch",
                                                                     "GraphLaunch",
                                                                     "GraphAdd",
                                                                     "GraphExec",
                                                                     "GraphInstantiate",
                                                                     "GraphKernelNode",
                                                                     "GraphNode",
                                                                     "Malloc",
                                                                     "HostAlloc",
                                                                     "HostMalloc",
                                                                     "Free",
                                                                     "Memcpy",
                                                                     "Memset",
                                                                     "DeviceSynchronize",
                                                                     "Stream",
                                                                     "Event",
                                                                     "SetDevice",
                                                                     "GetDevice",
                                                                     "DeviceGet",
                                                                     "FuncGet",
                                                                     "FuncSet",
                                                                     "GetLastError",
                                                                     "PeekAtLastError",
                                                                     "MemGetInfo"})) {
      return true;
    }
  }
  return false;
}

bool IsPlumbing(const SourceFrame& frame) {
  return frame.function == "_start" ||
         StartsWithAny(WithoutTemplates(frame.function),
                       {"std::", "__gnu_cxx::", "__libc_", "thrust::", "cub::", "pybind11::",
                        "__pyx_pf_4cuda_", "__pyx_pw_4cuda_", "__pyx_f_4cuda_"}) ||
         ContainsAny(frame.file, {"/include/c++/", "/include/hip/", "/include/crt/",
                                  "cuda_runtime.h", ".cudafe1.stub.c"});
}

}  // namespace gpuguard::symbols

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sim/tests/fixture.h"

namespace gpuguard::sim {
namespace {

using Loading = SimTest;

std::string Resolve(const char* name, int version, int flags = 0) {
  void* function = nullptr;
  if (cuGetProcAddress(name, &function, version, flags, nullptr) != CUDA_SUCCESS) return "error";
  Dl_info symbol{};
  return dladdr(function, &symbol) != 0 ? symbol.dli_sname : "none";
}

TEST_F(Loading, ResolverChoosesByVersionAndFlags) {
  EXPECT_EQ(Resolve("cuMemAlloc", 3020), "cuMemAlloc_v2");
  EXPECT_EQ(Resolve("cuMemAlloc", 12000, 2), "cuMemAlloc_v2");
  EXPECT_EQ(Resolve("cuMemcpyHtoD", 12000, 2), "cuMemcpyHtoD_v2_ptds");
  EXPECT_EQ(Resolve("cuLaunchKernel", 7000, 2), "cuLaunchKernel_ptsz");
  EXPECT_EQ(Resolve("cuLaunchKernel", 4000, 2), "none");
  EXPECT_EQ(Resolve("cuCtxSynchronize", 12090), "cuCtxSynchronize");
  EXPECT_EQ(Resolve("cuCtxSynchronize", 13000), "cuCtxSynchronize_v2");
  EXPECT_EQ(Resolve("cuGetProcAddress", 11030), "cuGetProcAddress");
  EXPECT_EQ(Resolve("cuMemAllocAsync", 11000), "none");
  EXPECT_EQ(Resolve("cuNothing", 12000), "none");
  EXPECT_EQ(Resolve("cuMemAlloc", 99000), "error");
}

TEST_F(Loading, EachRuntimeHasItsOwnVersionAndSlot) {
  void* older = dlopen("libcudart.so.12", RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(older, nullptr);
  const auto peek = reinterpret_cast<decltype(&cudaPeekAtLastError)>(
      dlvsym(older, "cudaPeekAtLastError", "libcudart.so.12"));
  ASSERT_NE(peek, nullptr);
  EXPECT_EQ(cudaSetDevice(9), cudaErrorInvalidDevice);
  EXPECT_OK(peek());
}

TEST_F(Loading, ForkedChildCannotUseTheGpu) {
  const pid_t child = fork();
  if (child == 0) _exit(cudaFree(nullptr));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), cudaErrorInitializationError);
}

TEST_F(Loading, MissingFunctionFailsAloud) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  EXPECT_DEATH(cuTexObjectDestroy(0), "cuTexObjectDestroy is not implemented");
}

}  // namespace
}  // namespace gpuguard::sim

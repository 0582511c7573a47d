// The CUDA runtime's functions that the self-test calls, as in calls.inc.
// clang-format off

// CALL(our name, the runtime's, parameters)
CALL(set_device, "cudaSetDevice", (int))
CALL(last_error, "cudaGetLastError", ())
CALL(allocate, "cudaMalloc", (Address*, size_t))
CALL(release, "cudaFree", (Address))
CALL(set, "cudaMemset", (Address, int, size_t))
CALL(copy, "cudaMemcpy", (void*, Address, size_t, int))
CALL(sync_device, "cudaDeviceSynchronize", ())
CALL(load_library, "cudaLibraryLoadData", (Address*, const void*, void*, void**, unsigned, void*, void**, unsigned))
CALL(get_kernel, "cudaLibraryGetKernel", (Address*, Address, const char*))
CALL(launch, "cudaLaunchKernel", (Address, Dim3, Dim3, void**, size_t, Address))

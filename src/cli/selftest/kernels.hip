// The self-test's kernels, which hipRTC compiles on the user's machine. kernels.ptx is the same for
// CUDA. Each runs as a single thread.

__device__ unsigned selftest_variable;

__global__ void selftest_store(unsigned* to, unsigned value) { *to = value; }

// It faults if it is given a bad pointer. Its parameters have padding between them.
__global__ void selftest_crash(short small, unsigned* to, unsigned value, unsigned long long wide) {
  *to = value + small + static_cast<unsigned>(wide >> 32);
}

__global__ void selftest_trap(unsigned really) {
  if (really != 0) __builtin_trap();
}

// Runs until the host sets gate[0], and tells its state in gate[1]. Its limit is a count, since
// some of AMD's GPUs have no usable clock.
__global__ void selftest_hold(volatile unsigned* gate, unsigned polls) {
  gate[1] = 1;
  __threadfence_system();
  while (gate[0] == 0 && --polls != 0) __builtin_amdgcn_s_sleep(127);
  gate[1] = 2;
  __threadfence_system();
}

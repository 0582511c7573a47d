// Built with relocatable device code. With NESTS, its kernel launches another.
__global__ void child() {}

__global__ void parent() {
#ifdef NESTS
  child<<<1, 1>>>();
#endif
}

int main() {
  parent<<<1, 1>>>();
  return cudaDeviceSynchronize() == cudaErrorIllegalAddress ? 0 : 1;
}

constexpr int kBlock = 256;

__global__ void triad_kernel(const float* __restrict__ b, const float* __restrict__ c, float* __restrict__ a, int n) {
  int i = blockIdx.x * kBlock + threadIdx.x;
  if (i < n) a[i] = b[i] + 3.0f * c[i];
}

extern "C" void triad(float* const* arrays, int n) {
  triad_kernel<<<(n + kBlock - 1) / kBlock, kBlock>>>(arrays[0], arrays[1], arrays[2], n);
}

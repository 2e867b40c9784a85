#include <algorithm>

constexpr int kBlock = 256;
constexpr int kWarp = 32;

static __device__ float warp_sum(float value) {
  for (int offset = kWarp / 2; offset > 0; offset /= 2) value += __shfl_down_sync(~0u, value, offset);
  return value;
}

__global__ void reduction_kernel(const float* __restrict__ x, float* __restrict__ total, int n) {
  __shared__ float warps[kBlock / kWarp];
  float sum = 0.0f;
#pragma unroll 4
  for (int i = blockIdx.x * kBlock + threadIdx.x; i < n; i += gridDim.x * kBlock) sum += x[i];
  sum = warp_sum(sum);
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = sum;
  __syncthreads();
  if (threadIdx.x < kWarp) {
    sum = warp_sum(threadIdx.x < kBlock / kWarp ? warps[threadIdx.x] : 0.0f);
    if (threadIdx.x == 0) atomicAdd(total, sum);
  }
}

static int resident_blocks() {
  int multiprocessors = 0;
  int blocks = 0;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reduction_kernel, kBlock, 0);
  return multiprocessors * blocks;
}

extern "C" void reduction(float* const* arrays, int n) {
  static const int resident = resident_blocks();
  cudaMemsetAsync(arrays[1], 0, sizeof(float));
  reduction_kernel<<<std::min((n + kBlock - 1) / kBlock, resident), kBlock>>>(arrays[0], arrays[1], n);
}

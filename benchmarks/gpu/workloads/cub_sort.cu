#include <cub/device/device_radix_sort.cuh>

#include "cub_storage.cuh"

// Ours sorts in place, so both sides start each call by copying the input.
extern "C" void cub_sort(float* const* arrays, int n) {
  static float* spare = nullptr;
  static int capacity = 0;
  if (n > capacity) {
    cudaFree(spare);
    cudaMalloc(&spare, 2 * sizeof(float) * (capacity = n));
  }
  for (int i = 0; i < 2; ++i) cudaMemcpyAsync(arrays[2 + i], arrays[i], sizeof(float) * n, cudaMemcpyDeviceToDevice);
  cub::DoubleBuffer<float> keys(arrays[2], spare);
  cub::DoubleBuffer<float> values(arrays[3], spare + n);
  with_storage([&](void* storage, size_t& bytes) { cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, n); });
  if (keys.selector == 0) return;
  cudaMemcpyAsync(arrays[2], keys.Current(), sizeof(float) * n, cudaMemcpyDeviceToDevice);
  cudaMemcpyAsync(arrays[3], values.Current(), sizeof(float) * n, cudaMemcpyDeviceToDevice);
}

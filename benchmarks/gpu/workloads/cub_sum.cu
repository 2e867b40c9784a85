#include <cub/device/device_reduce.cuh>

#include "cub_storage.cuh"

extern "C" void cub_sum(float* const* arrays, int n) {
  with_storage([&](void* storage, size_t& bytes) { cub::DeviceReduce::Sum(storage, bytes, arrays[0], arrays[1], n); });
}

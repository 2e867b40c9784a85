#include <cub/device/device_scan.cuh>

#include "cub_storage.cuh"

extern "C" void cub_scan(float* const* arrays, int n) {
  with_storage(
      [&](void* storage, size_t& bytes) { cub::DeviceScan::ExclusiveSum(storage, bytes, arrays[0], arrays[1], n); });
}

#include <cub/device/device_select.cuh>

#include "cub_storage.cuh"

extern "C" void cub_select(float* const* arrays, int n) {
  static int* count = nullptr;
  if (!count) cudaMalloc(&count, sizeof(int));
  const auto* flags = reinterpret_cast<const int*>(arrays[1]);
  with_storage([&](void* storage, size_t& bytes) {
    cub::DeviceSelect::Flagged(storage, bytes, arrays[0], flags, arrays[2], count, n);
  });
}

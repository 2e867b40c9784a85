#pragma once

#include <cstddef>

// Calls a CUB function, which first says how much temporary storage it needs. That is kept, so timed calls allocate
// none.
template <class Call>
void with_storage(Call call) {
  static void* storage = nullptr;
  static size_t capacity = 0;
  size_t bytes = 0;
  call(nullptr, bytes);
  if (bytes > capacity) {
    cudaFree(storage);
    cudaMalloc(&storage, capacity = bytes);
  }
  call(storage, bytes);
}

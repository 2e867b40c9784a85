// What reference.py calls to run the hand-written workloads. Each function returns an error message, or null.
#include <cstddef>

static const char* message(cudaError_t status) { return status == cudaSuccess ? nullptr : cudaGetErrorString(status); }

extern "C" {

const char* allocate(float** array, size_t bytes) { return message(cudaMalloc(array, bytes)); }

const char* release(float* array) { return message(cudaFree(array)); }

const char* copy(void* to, const void* from, size_t bytes) {
  return message(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

// The loop is here so that the reference pays nothing for Python.
const char* repeat(void (*workload)(float* const*, int), float* const* arrays, int n, int calls) {
  for (int call = 0; call < calls; ++call) workload(arrays, n);
  cudaError_t launched = cudaGetLastError();
  return message(launched == cudaSuccess ? cudaDeviceSynchronize() : launched);
}

const char* peak_bandwidth(double* bytes_per_second) {
  int kilohertz = 0;
  int bits = 0;
  if (const char* error = message(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0))) return error;
  if (const char* error = message(cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, 0))) return error;
  *bytes_per_second = 2.0 * 1000 * kilohertz * bits / 8;  // Two transfers a clock.
  return nullptr;
}

// A workload: the driver's own copy of the first array to the last, which shows what bandwidth can be reached.
void device_copy(float* const* arrays, int n) {
  cudaMemcpyAsync(arrays[2], arrays[0], sizeof(float) * n, cudaMemcpyDeviceToDevice);
}

}  // extern "C"

constexpr int kColumns = 64;
constexpr int kRows = 4;
constexpr float kRate = 0.2f;

__global__ void stencil_kernel(const float* __restrict__ old, float* __restrict__ next, int n) {
  int j = blockIdx.x * kColumns + threadIdx.x;
  int i = blockIdx.y * kRows + threadIdx.y;
  if (i >= n || j >= n) return;
  int pitch = n + 2;
  const float* center = old + (i + 1) * pitch + j + 1;
  float neighbors = center[-pitch] + center[pitch] + center[-1] + center[1];
  next[i * n + j] = *center + kRate * (neighbors - 4.0f * *center);
}

extern "C" void stencil(float* const* arrays, int n) {
  dim3 grid((n + kColumns - 1) / kColumns, (n + kRows - 1) / kRows);
  stencil_kernel<<<grid, dim3(kColumns, kRows)>>>(arrays[0], arrays[1], n);
}

constexpr int kTile = 128;
constexpr float kSoftening = 1e-2f;

__global__ void nbody_kernel(const float4* __restrict__ bodies, float3* __restrict__ acceleration, int n) {
  __shared__ float4 tile[kTile];
  int i = blockIdx.x * kTile + threadIdx.x;
  float4 self = bodies[i];
  float3 total = {0.0f, 0.0f, 0.0f};
  for (int start = 0; start < n; start += kTile) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < kTile; ++j) {
      float4 other = tile[j];
      float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + kSoftening);
      float scale = other.w * inverse * inverse * inverse;
      total.x += scale * dx;
      total.y += scale * dy;
      total.z += scale * dz;
    }
    __syncthreads();
  }
  acceleration[i] = total;
}

extern "C" void nbody(float* const* arrays, int n) {
  nbody_kernel<<<n / kTile, kTile>>>(reinterpret_cast<float4*>(arrays[0]), reinterpret_cast<float3*>(arrays[1]), n);
}

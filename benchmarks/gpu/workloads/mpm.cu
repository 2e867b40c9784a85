constexpr int kBlock = 128;
constexpr float kStiffness = 2.0f;

__global__ void mpm_kernel(const float* __restrict__ x, const float* __restrict__ v, const float* __restrict__ C,
                           const float* __restrict__ J, float* __restrict__ momentum, float* __restrict__ mass,
                           int particles, int n) {
  int p = blockIdx.x * kBlock + threadIdx.x;
  if (p >= particles) return;
  int base[3];
  float f[3], w[3][3], velocity[3], affine[3][3];
  float pressure = kStiffness * (J[p] - 1.0f);
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    base[a] = static_cast<int>(x[3 * p + a] - 0.5f);
    f[a] = x[3 * p + a] - base[a];
    w[0][a] = 0.5f * (1.5f - f[a]) * (1.5f - f[a]);
    w[1][a] = 0.75f - (f[a] - 1.0f) * (f[a] - 1.0f);
    w[2][a] = 0.5f * (f[a] - 0.5f) * (f[a] - 0.5f);
    velocity[a] = v[3 * p + a];
#pragma unroll
    for (int b = 0; b < 3; ++b) affine[a][b] = C[9 * p + 3 * a + b];
    affine[a][a] -= pressure;
  }
#pragma unroll
  for (int row = 0; row < 9; ++row) {
    int i = row / 3, j = row % 3;
    int first = ((base[0] + i) * n + base[1] + j) * n + base[2];
    float* row_momentum = momentum + 3 * first;
    float* row_mass = mass + first;
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      float weight = w[i][0] * w[j][1] * w[k][2];
#pragma unroll
      for (int a = 0; a < 3; ++a) {
        float carried = velocity[a] + affine[a][0] * (i - f[0]) + affine[a][1] * (j - f[1]) + affine[a][2] * (k - f[2]);
        atomicAdd(row_momentum + 3 * k + a, weight * carried);
      }
      atomicAdd(row_mass + k, weight);
    }
  }
}

extern "C" void mpm(float* const* arrays, int n) {
  int nodes = n * n * n;
  int particles = nodes;
  cudaMemsetAsync(arrays[4], 0, sizeof(float) * 3 * nodes);
  cudaMemsetAsync(arrays[5], 0, sizeof(float) * nodes);
  mpm_kernel<<<(particles + kBlock - 1) / kBlock, kBlock>>>(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4],
                                                            arrays[5], particles, n);
}

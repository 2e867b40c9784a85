// What a careful programmer gets from AVX2 intrinsics and OpenMP: the limit that compiled kernels are compared with.
// Division and square roots are correctly rounded, as they are in kernels. Sizes are multiples of 32.
#include <immintrin.h>

#include <cstdint>

namespace {

using Floats = __m256;
using Ints = __m256i;

constexpr int kLanes = 8;

Floats all(float value) { return _mm256_set1_ps(value); }
Floats ramp(int first) { return all(static_cast<float>(first)) + _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7); }
Floats below(Floats a, Floats b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
Floats norm(Floats x, Floats y, Floats z) { return _mm256_sqrt_ps(x * x + y * y + z * z); }
Floats outside(Floats x) { return _mm256_max_ps(_mm256_andnot_ps(all(-0.0F), x) - 0.25F, all(0)); }
bool any(Floats mask) { return _mm256_movemask_ps(mask) != 0; }

[[gnu::always_inline]] inline Floats scene(Floats x, Floats y, Floats z) {
  const Floats sphere = norm(x + 1.1F, y, z) - 0.9F;
  const Floats ring = _mm256_sqrt_ps((x - 1.1F) * (x - 1.1F) + y * y) - 0.7F;
  const Floats torus = _mm256_sqrt_ps(ring * ring + z * z) - 0.25F;
  const Floats box = norm(outside(x), outside(y + 0.7F), outside(z + 1.2F)) - 0.05F;
  return _mm256_min_ps(_mm256_min_ps(sphere, torus), _mm256_min_ps(box, y + 1.0F));
}

}  // namespace

// Each loop works on several registers at once, to hide latency.
extern "C" {

void mandelbrot(int n, int32_t* counts) {
  constexpr int kWays = 2;
  const float scale = 2.5F / static_cast<float>(n);
#pragma omp parallel for schedule(dynamic)
  for (int i = 0; i < n; ++i) {
    const Floats cx = all(static_cast<float>(i) * scale - 2);
    for (int j = 0; j < n; j += kWays * kLanes) {
      Floats x[kWays] = {}, y[kWays] = {}, cy[kWays];
      __v8si count[kWays] = {};
      for (int k = 0; k < kWays; ++k) cy[k] = ramp(j + k * kLanes) * scale - 1.25F;
      for (int round = 0; round < 256; ++round) {
        Floats going = all(0);
        for (int k = 0; k < kWays; ++k) {
          // An orbit that has escaped never comes back, so no mask needs carrying.
          const Floats inside = below(x[k] * x[k] + y[k] * y[k], all(4));
          const Floats next = x[k] * x[k] - y[k] * y[k] + cx;
          y[k] = 2 * x[k] * y[k] + cy[k];
          x[k] = next;
          count[k] -= reinterpret_cast<__v8si>(inside);
          going = _mm256_or_ps(going, inside);
        }
        if (!any(going)) break;
      }
      for (int k = 0; k < kWays; ++k)
        _mm256_storeu_si256(reinterpret_cast<Ints*>(counts + i * n + j) + k, reinterpret_cast<Ints>(count[k]));
    }
  }
}

void nbody(int n, const float (*position)[3], const float* mass, float (*acceleration)[3]) {
  constexpr int kWays = 2;
#pragma omp parallel for
  for (int i = 0; i < n; i += kWays * kLanes) {
    Floats p[kWays][3], total[kWays][3] = {};
    for (int lane = 0; lane < kWays * kLanes; ++lane) {
      for (int axis = 0; axis < 3; ++axis) p[lane / kLanes][axis][lane % kLanes] = position[i + lane][axis];
    }
    for (int j = 0; j < n; ++j) {
      for (int k = 0; k < kWays; ++k) {
        const Floats d[3] = {position[j][0] - p[k][0], position[j][1] - p[k][1], position[j][2] - p[k][2]};
        const Floats r2 = 1e-2F + d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
        const Floats scale = mass[j] / (r2 * _mm256_sqrt_ps(r2));
        for (int axis = 0; axis < 3; ++axis) total[k][axis] += scale * d[axis];
      }
    }
    for (int lane = 0; lane < kWays * kLanes; ++lane) {
      for (int axis = 0; axis < 3; ++axis) acceleration[i + lane][axis] = total[lane / kLanes][axis][lane % kLanes];
    }
  }
}

void ray_march(int n, float* image) {
  constexpr int kWays = 2;
  const auto size = static_cast<float>(n);
#pragma omp parallel for schedule(dynamic)
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; j += kWays * kLanes) {
      Floats dx[kWays], dy[kWays], dz[kWays], going[kWays], t[kWays] = {}, hit[kWays] = {};
      for (int k = 0; k < kWays; ++k) {
        const Floats x = all((static_cast<float>(i) + 0.5F) / size - 0.5F);
        const Floats y = (ramp(j + k * kLanes) + 0.5F) / size - 0.6F;
        const Floats scale = 1 / norm(x, y, all(0.9F));
        dx[k] = x * scale, dy[k] = y * scale, dz[k] = 0.9F * scale;
        going[k] = below(all(0), all(1));
      }
      for (int step = 0; step < 96 && any(_mm256_or_ps(going[0], going[1])); ++step) {
        for (int k = 0; k < kWays; ++k) {
          const Floats distance = scene(t[k] * dx[k], 0.3F + t[k] * dy[k], t[k] * dz[k] - 4);
          const Floats arrives = _mm256_and_ps(going[k], below(distance, all(1e-3F)));
          hit[k] = _mm256_or_ps(hit[k], arrives);
          going[k] = _mm256_andnot_ps(arrives, going[k]);
          t[k] += _mm256_and_ps(going[k], distance);
          going[k] = _mm256_andnot_ps(below(all(20), t[k]), going[k]);
        }
      }
      for (int k = 0; k < kWays; ++k) {
        Floats shade = all(0);
        if (any(hit[k])) {
          const Floats x = t[k] * dx[k], y = 0.3F + t[k] * dy[k], z = t[k] * dz[k] - 4;
          const Floats rise = scene(x + 0.0048F, y + 0.008F, z - 0.0036F) - scene(x - 0.0048F, y - 0.008F, z + 0.0036F);
          shade = _mm256_and_ps(hit[k], 0.1F + 0.9F * _mm256_max_ps(rise / 0.02F, all(0)));
        }
        _mm256_storeu_ps(&image[i * n + j + k * kLanes], shade);
      }
    }
  }
}

void hashing(int n, const uint32_t* keys, uint32_t* out) {
  constexpr int kWays = 4;
#pragma omp parallel for
  for (int i = 0; i < n; i += kWays * kLanes) {
    __v8su h[kWays], kept[kWays] = {}, done[kWays] = {};
    for (int k = 0; k < kWays; ++k)
      h[k] = reinterpret_cast<__v8su>(_mm256_loadu_si256(reinterpret_cast<const Ints*>(keys + i) + k));
    for (int round = 0; round < 32; ++round) {
      for (int k = 0; k < kWays; ++k) {
        h[k] = (h[k] ^ (h[k] >> 16)) * 0x7FEB352DU;
        h[k] = (h[k] ^ (h[k] >> 15)) * 0x2C1B3C6DU;
        kept[k] = done[k] ? kept[k] : h[k];
        done[k] |= reinterpret_cast<__v8su>((h[k] & 63) == 0);
      }
      if (!any(reinterpret_cast<Floats>(~(done[0] & done[1] & done[2] & done[3])))) break;
    }
    for (int k = 0; k < kWays; ++k)
      _mm256_storeu_si256(reinterpret_cast<Ints*>(out + i) + k, reinterpret_cast<Ints>(kept[k]));
  }
}

// The bandwidth probes. `out` is aligned.
void triad_past_cache(int n, const float* a, const float* b, float* out) {
#pragma omp parallel for
  for (int i = 0; i < n; i += kLanes) _mm256_stream_ps(out + i, _mm256_loadu_ps(a + i) + 3 * _mm256_loadu_ps(b + i));
  _mm_sfence();
}

void increment(int n, float* out) {
#pragma omp parallel for
  for (int i = 0; i < n; i += kLanes) _mm256_store_ps(out + i, _mm256_load_ps(out + i) + 1);
}

}  // extern "C"

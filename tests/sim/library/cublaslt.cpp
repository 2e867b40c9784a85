// A stand-in for the FP8 products of cuBLASLt. It refuses what the real library documents as unsupported, and computes
// on the host, between copies through the simulated driver.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#define QD_SIM_EXPORT extern "C" __attribute__((visibility("default")))

extern "C" {
int cuCtxGetCurrent(void** context);
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes);
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);
}

namespace {

constexpr int kSuccess = 0;
constexpr int kNotInitialized = 1;
constexpr int kInvalidValue = 7;
constexpr int kExecutionFailed = 13;
constexpr int kNotSupported = 15;

constexpr int kF32 = 0;
constexpr int kE4M3 = 28;
constexpr int kE5M2 = 29;
constexpr int kCompute32F = 68;
constexpr int kTransposeA = 3;

struct Operation {
  int compute_type;
  int scale_type;
  int32_t transposes_a = 0;
};

// Column-major.
struct Layout {
  int type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  int64_t item() const { return type == kF32 ? 4 : 1; }
  size_t elements() const { return (columns - 1) * leading + rows; }
  bool is_aligned(const void* data) const {
    return (reinterpret_cast<uintptr_t>(data) | leading * item() | rows * item()) % 16 == 0;
  }
};

struct Counts {
  int products = 0;
  int live_objects = 0;
  int next_status = kSuccess;
} counts;

template <class T>
int create(T** result, T value) {
  *result = new T(value);
  ++counts.live_objects;
  return kSuccess;
}

template <class T>
int destroy(T* object) {
  delete object;
  --counts.live_objects;
  return kSuccess;
}

float decode(int type, uint8_t bits) {
  const int mantissa = type == kE4M3 ? 3 : 2;
  const int size = bits & 0x7F;
  const int exponent = size >> mantissa;
  const int fraction = size & ((1 << mantissa) - 1);
  const int least = type == kE4M3 ? -9 : -16;
  float value = exponent == 0 ? std::ldexp(static_cast<float>(fraction), least)
                              : std::ldexp(static_cast<float>(fraction + (1 << mantissa)), least + exponent - 1);
  if (type == kE4M3 ? size == 0x7F : exponent == 31) value = type == kE5M2 && fraction == 0 ? INFINITY : NAN;
  return bits == size ? value : -value;
}

bool is_fp8(const Layout* layout) { return layout->type == kE4M3 || layout->type == kE5M2; }

}  // namespace

// For tests.
QD_SIM_EXPORT Counts* qd_sim_cublaslt_counts() { return &counts; }

QD_SIM_EXPORT int cublasLtCreate(void*** handle) {
  void* context = nullptr;
  return cuCtxGetCurrent(&context) == 0 && context ? create(handle, context) : kNotInitialized;
}
QD_SIM_EXPORT int cublasLtDestroy(void** handle) { return destroy(handle); }

QD_SIM_EXPORT int cublasLtMatmulDescCreate(Operation** operation, int compute_type, int scale_type) {
  return create(operation, {compute_type, scale_type});
}
QD_SIM_EXPORT int cublasLtMatmulDescDestroy(Operation* operation) { return destroy(operation); }
QD_SIM_EXPORT int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t bytes) {
  if (attribute != kTransposeA || bytes != sizeof(int32_t)) return kInvalidValue;
  std::memcpy(&operation->transposes_a, value, bytes);
  return kSuccess;
}

QD_SIM_EXPORT int cublasLtMatrixLayoutCreate(Layout** layout, int type, int64_t rows, int64_t columns,
                                             int64_t leading) {
  return rows > 0 && columns > 0 && leading >= rows ? create(layout, {type, rows, columns, leading}) : kInvalidValue;
}
QD_SIM_EXPORT int cublasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }

QD_SIM_EXPORT int cublasLtMatmul(void** handle, const Operation* operation, const float* alpha, const void* a,
                                 const Layout* of_a, const void* b, const Layout* of_b, const float* beta,
                                 const void* c, const Layout* of_c, void* d, const Layout* of_d,
                                 const void* /*algorithm*/, void* workspace, size_t /*workspace_bytes*/, void* stream) {
  void* context = nullptr;
  if (!handle || cuCtxGetCurrent(&context) != 0 || context != *handle) return kNotInitialized;
  if (const int injected = counts.next_status; injected != kSuccess) {
    counts.next_status = kSuccess;
    return injected;
  }
  if (operation->compute_type != kCompute32F || operation->scale_type != kF32 || operation->transposes_a != 1 ||
      !is_fp8(of_a) || !is_fp8(of_b) || (of_a->type == kE5M2 && of_b->type == kE5M2) || of_c->type != kF32 ||
      of_d->type != kF32 || *beta != 0 || !of_a->is_aligned(a) || !of_b->is_aligned(b) || !of_c->is_aligned(c) ||
      !of_d->is_aligned(d)) {
    return kNotSupported;
  }
  if (of_a->rows != of_b->rows || of_d->rows != of_a->columns || of_d->columns != of_b->columns ||
      reinterpret_cast<uintptr_t>(workspace) % 256 != 0)
    return kInvalidValue;

  std::vector<uint8_t> left(of_a->elements());
  std::vector<uint8_t> right(of_b->elements());
  if (cuMemcpyDtoH_v2(left.data(), a, left.size()) != 0 || cuMemcpyDtoH_v2(right.data(), b, right.size()) != 0)
    return kExecutionFailed;
  std::vector<float> column(of_d->rows);
  for (int64_t j = 0; j < of_d->columns; ++j) {
    for (int64_t i = 0; i < of_d->rows; ++i) {
      float sum = 0;
      for (int64_t k = 0; k < of_a->rows; ++k)
        sum += decode(of_a->type, left[i * of_a->leading + k]) * decode(of_b->type, right[j * of_b->leading + k]);
      column[i] = *alpha * sum;
    }
    if (cuMemcpyHtoDAsync_v2(static_cast<float*>(d) + j * of_d->leading, column.data(), column.size() * sizeof(float),
                             stream) != 0)
      return kExecutionFailed;
  }
  ++counts.products;
  return kSuccess;
}

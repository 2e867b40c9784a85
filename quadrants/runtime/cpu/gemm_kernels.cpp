#include "quadrants/runtime/cpu/gemm_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "quadrants/core/float_format.h"

// Everything is inlined into the entry points at the end, so no vector crosses a call.
#pragma GCC diagnostic ignored "-Wpsabi"
#define QD_INLINE __attribute__((always_inline)) inline

namespace qd::runtime {
namespace {

template <class T, int kLanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int kLanes>
using Vector = typename VectorOf<T, kLanes>::Type;

template <class V>
QD_INLINE V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// The constants that turn a narrow float's bits into an f32's, with no subnormal arithmetic.
struct Decoding {
  explicit Decoding(Type type) {
    if (!is_narrow_float(type)) return;
    const FloatFormat format = format_of(type);
    shift = 23 - format.mantissa;
    rebias = (127 - format.bias) << 23;
    // A subnormal bf16 is a subnormal f32.
    least_normal = type == Type::BF16 ? 0 : 1 << format.mantissa;
    least = std::ldexp(1.0F, format.least_exponent());
    overflow = static_cast<int32_t>(format.overflow());
    special = format.specials == FloatFormat::Specials::Ieee ? 0x7F800000 : 0x7FC00000;
    has_single_zero = format.specials == FloatFormat::Specials::SingleZero;
  }

  int shift = 0;
  int32_t rebias = 0;
  int32_t least_normal = 0;
  float least = 0;
  int32_t overflow = 0;
  int32_t special = 0;
  bool has_single_zero = false;
};

template <class T, int kLanes, int kRows>
struct Kernels {
  using V = Vector<T, kLanes>;
  static constexpr int64_t kColumns = 2 * kLanes;

  // `Stored` is a float, or the signed integer of a narrow one's width.
  template <class Stored>
  static QD_INLINE V widen(Vector<Stored, kLanes> stored, const Decoding& d) {
    if constexpr (std::is_floating_point_v<Stored>) {
      return __builtin_convertvector(stored, V);
    } else {
      using Ints = Vector<int32_t, kLanes>;
      using Floats = Vector<float, kLanes>;
      constexpr int32_t kSign = 1 << (8 * sizeof(Stored) - 1);
      const auto bits = __builtin_convertvector(stored, Ints);
      const Ints size = bits & (kSign - 1);
      const Ints subnormal = reinterpret_cast<Ints>(__builtin_convertvector(size, Floats) * d.least);
      const Ints is_special = d.has_single_zero ? bits == -kSign : size >= d.overflow;
      const Ints magnitude = size < d.least_normal ? subnormal : (size << d.shift) + d.rebias;
      return __builtin_convertvector(
          reinterpret_cast<Floats>(magnitude | (is_special & d.special) | (bits & INT32_MIN)), V);
    }
  }

  // Zeros follow the first `count` elements.
  template <class Stored>
  static QD_INLINE V read(const std::byte* from, int64_t stride, int64_t count, const Decoding& d) {
    if (stride == sizeof(Stored) && count >= kLanes) [[likely]]
      return widen<Stored>(load<Vector<Stored, kLanes>>(from), d);
    Vector<Stored, kLanes> stored{};
    for (int lane = 0; lane < std::min<int64_t>(count, kLanes); ++lane)
      stored[lane] = load<Stored>(from + lane * stride);
    return widen<Stored>(stored, d);
  }

  // Swaps the off-diagonal blocks of kBlock x kBlock, and then those within them.
  template <int kBlock, int... kLane>
  static QD_INLINE void transpose(V (&square)[kLanes], std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) {
      if ((row & kBlock) != 0) continue;
      const V a = square[row];
      const V b = square[row + kBlock];
      square[row] = __builtin_shufflevector(a, b, ((kLane & kBlock) != 0 ? kLanes + kLane - kBlock : kLane)...);
      square[row + kBlock] =
          __builtin_shufflevector(a, b, ((kLane & kBlock) != 0 ? kLanes + kLane : kLane + kBlock)...);
    }
    if constexpr (kBlock > 1) transpose<kBlock / 2>(square, lanes);
  }

  // Element (row, column) goes to `to[row * row_stride + column / kColumns * panel_stride + column % kColumns]`.
  template <class Stored>
  static QD_INLINE void pack_as(const Matrix m, T* to, int64_t row_stride, int64_t panel_stride) {
    const Decoding d(m.type);
    const int64_t columns = (m.columns + kColumns - 1) / kColumns * kColumns;
    const auto place = [=](int64_t row, uint64_t column) __attribute__((always_inline)) {
      return reinterpret_cast<V*>(to + row * row_stride + column / kColumns * panel_stride + column % kColumns);
    };
    if (m.row_stride != sizeof(Stored) || m.column_stride == sizeof(Stored) || m.rows < kLanes / 2) {
      for (int64_t row = 0; row < m.rows; ++row) {
        for (int64_t column = 0; column < columns; column += kLanes) {
          const std::byte* from = m.data + row * m.row_stride + column * m.column_stride;
          __builtin_prefetch(from + 4 * m.row_stride);
          *place(row, column) = read<Stored>(from, m.column_stride, m.columns - column, d);
        }
      }
      return;
    }
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = 0; row < m.rows; row += kLanes) {
        const std::byte* from = m.data + row * m.row_stride + column * m.column_stride;
        V square[kLanes];
        if (row + kLanes <= m.rows && column + kLanes <= m.columns) {
          __builtin_prefetch(m.data + (column + kLanes + row / kLanes % kLanes) * m.column_stride +
                             row / kLanes / kLanes * 64);
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i)
            square[i] = read<Stored>(from + i * m.column_stride, sizeof(Stored), kLanes, d);
        } else {
          for (int i = 0; i < kLanes; ++i)
            square[i] =
                read<Stored>(from + i * m.column_stride, sizeof(Stored), column + i < m.columns ? m.rows - row : 0, d);
        }
        transpose<kLanes / 2>(square, std::make_integer_sequence<int, kLanes>());
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          if (row + i < m.rows) *place(row + i, column) = square[i];
        }
      }
    }
  }

  static QD_INLINE void pack(const Matrix& from, std::byte* to, bool in_panels) {
    auto* packed = reinterpret_cast<T*>(to);
    const int64_t row_stride = in_panels ? kColumns : kGemmLeftStride;
    const int64_t panel_stride = in_panels ? from.rows * kColumns : kColumns;
    if (bits_of(from.type) == 8) return pack_as<int8_t>(from, packed, row_stride, panel_stride);
    if (bits_of(from.type) == 16) return pack_as<int16_t>(from, packed, row_stride, panel_stride);
    if (bits_of(from.type) == 32) return pack_as<float>(from, packed, row_stride, panel_stride);
    pack_as<T>(from, packed, row_stride, panel_stride);
  }

  // At most kHeld rows of one panel.
  template <int kHeld>
  static QD_INLINE void multiply_rows(const T* left, const V* panel, int64_t rows, int64_t depth, std::byte* sums,
                                      int64_t stride, bool is_first) {
    if constexpr (kHeld > 1) {
      if (rows < kHeld) return multiply_rows<kHeld - 1>(left, panel, rows, depth, sums, stride, is_first);
    }
    V held[kHeld][2] = {};
#pragma GCC unroll 16
    for (int row = 0; row < kHeld; ++row) __builtin_prefetch(sums + row * stride);
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
      for (int row = 0; row < kHeld; ++row) {
        held[row][0] += left[row * kGemmLeftStride + k] * panel[2 * k];
        held[row][1] += left[row * kGemmLeftStride + k] * panel[2 * k + 1];
      }
    }
#pragma GCC unroll 16
    for (int row = 0; row < kHeld; ++row) {
      auto* own = reinterpret_cast<V*>(sums + row * stride);
      own[0] = is_first ? held[row][0] : own[0] + held[row][0];
      own[1] = is_first ? held[row][1] : own[1] + held[row][1];
    }
  }

  static QD_INLINE void multiply(const std::byte* left, const std::byte* right, int64_t rows, int64_t columns,
                                 int64_t depth, std::byte* sums, int64_t stride, bool is_first) {
    for (int64_t column = 0; column < columns; column += kColumns) {
      const auto* panel = reinterpret_cast<const V*>(right + column * depth * sizeof(T));
      for (int64_t row = 0; row < rows; row += kRows) {
        multiply_rows<kRows>(reinterpret_cast<const T*>(left) + row * kGemmLeftStride, panel, rows - row, depth,
                             sums + row * stride + column * sizeof(T), stride, is_first);
      }
    }
  }
};

#define QD_LEVEL(Name, features, register_bytes, rows)                                                                \
  template <class T>                                                                                                  \
  struct Name {                                                                                                       \
    using K = Kernels<T, register_bytes / sizeof(T), rows>;                                                           \
    __attribute__((target(features), noinline)) static void pack(const Matrix& from, std::byte* to, bool in_panels) { \
      K::pack(from, to, in_panels);                                                                                   \
    }                                                                                                                 \
    template <class... Args>                                                                                          \
    __attribute__((target(features))) static void multiply(Args... args) {                                            \
      K::multiply(args...);                                                                                           \
    }                                                                                                                 \
    static constexpr GemmKernels kTable{rows, K::kColumns,                                                            \
                                        [](const Matrix& from, std::byte* to) { pack(from, to, false); },             \
                                        [](const Matrix& from, std::byte* to) { pack(from, to, true); }, multiply};   \
  };

QD_LEVEL(Sse, "sse4.2", 16, 4)
QD_LEVEL(Avx2, "avx2,fma", 32, 6)
QD_LEVEL(Avx512, "avx512f,avx512bw,avx512dq,avx512vl,fma", 64, 12)

template <class T>
const GemmKernels& kernels_for(const CpuLevel& level) {
  return level.register_bits == 512 ? Avx512<T>::kTable : level.register_bits == 256 ? Avx2<T>::kTable : Sse<T>::kTable;
}

}  // namespace

const GemmKernels& gemm_kernels(const CpuLevel& level, Type type) {
  return type == Type::F64 ? kernels_for<double>(level) : kernels_for<float>(level);
}

}  // namespace qd::runtime

// The contract between generated code and the runtime. The code generator takes its offsets from these structs.
#pragma once

#include <atomic>
#include <cstdint>

#include "quadrants/core/types.h"

namespace qd {

// How an atomic update or a reduction merges a value into memory.
enum class Combine : uint8_t { Add, Mul, Min, Max, And, Or, Xor, Replace };

// The value that leaves every other unchanged, bit for bit.
inline Number identity_of(Combine combine, Type type) {
  switch (combine) {
    case Combine::Mul:
      return Number::of(type, 1);
    // Float min and max skip NaN.
    case Combine::Min:
      return is_float(type) ? Number::real(type, __builtin_nan("")) : Number::highest(type);
    case Combine::Max:
      return is_float(type) ? Number::real(type, __builtin_nan("")) : Number::lowest(type);
    case Combine::And:
      return Number::of(type, -1);
    default:
      return is_float(type) ? Number::real(type, -0.0) : Number::of(type, 0);
  }
}

// Float sums are totalled in f64, which keeps them accurate for any number of terms. A narrow float is rounded only
// once, at the end.
constexpr Type accumulator_type(Combine combine, Type type) {
  return combine == Combine::Add && is_float(type) ? Type::F64 : computing_type(type);
}

namespace abi {

// Arguments are 8-byte slots. A scalar takes one. An array takes its address and, unless its layout is fixed, then its
// extents and then its strides in bytes.
inline constexpr uint32_t kRandomKeySlot = 0;
inline constexpr uint32_t kFirstArgumentSlot = 1;
constexpr uint32_t extent_slot(uint32_t array_slot, size_t axis) { return array_slot + 1 + axis; }
constexpr uint32_t stride_slot(uint32_t array_slot, size_t rank, size_t axis) { return array_slot + 1 + rank + axis; }

struct Launch {
  const uint64_t* arguments = nullptr;
  std::byte* frame = nullptr;  // values that cross tasks, and results
  std::atomic<uint32_t> stop = 0;
};

using Task = void (*)(Launch*);

// Memory that the iterations of a parallel loop only ever combine values into.
struct Target {
  enum class Kind : uint8_t { Reduction, Scatter };

  std::byte* address;
  int64_t elements;  // of a scatter target that is one solid block; otherwise 0, and it cannot be copied
  Kind kind;
  Type type;
  Combine combine;
};

// Who else may touch the memory that a chunk updates. It decides which updates need a lock prefix.
enum class Sharing : uint8_t { Alone, PrivateScatter, Shared };

// Runs iterations [begin, end). `outputs` has, for each target, where to put the chunk's partial result or the array to
// scatter into.
using Chunk = void (*)(Launch*, int64_t begin, int64_t end, std::byte* const* outputs, Sharing);

struct ParallelLoop {
  Chunk chunk;
  int64_t iterations;
  int64_t row;  // iterations along the last axis
  const Target* targets;
  int32_t target_count;
  int32_t lanes;
  float cycles;  // estimates, for one iteration
  float scatters;
  bool unbounded;  // an iteration may take far longer than estimated
  bool in_order;
};

// Imports: void(Launch*, const ParallelLoop*), and void(Launch*, uint32_t site, const uint64_t* values).
inline constexpr const char* kParallelFor = "qd_parallel_for";
inline constexpr const char* kReport = "qd_report";
// void(Launch*), before a serial loop that may take long.
inline constexpr const char* kExpectLongRun = "qd_expect_long_run";

}  // namespace abi
}  // namespace qd

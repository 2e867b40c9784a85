#pragma once

#include "quadrants/codegen/cpu/compile.h"
#include "quadrants/core/analysis/cost.h"

namespace qd::codegen {

// How a parallel loop is spread over SIMD lanes.
struct LanePlan {
  // What becomes of the iterations of a row that do not fill a vector. Each copy of the body costs compile time.
  enum class Tail : uint8_t {
    Scalar,  // a second copy of the body, with one lane
    Masked,  // a second copy, under a mask
    Merged,  // the only copy runs under a mask
  };

  int lanes = 1;
  // The lanes that reductions are spread over, even where one runs at a time. That keeps their rounding the same.
  int accumulator_lanes = 1;
  Tail tail = Tail::Scalar;
  bool in_order = false;  // one thread, ascending
  ir::Cost cost;
};

LanePlan plan_lanes(const ir::Function& function, ir::Value parallel, std::span<const uint32_t> uses,
                    const CpuOptions& options);

// The stack that the region's local arrays take, for one lane. Throws a CompileError past the limit.
int64_t local_bytes(const ir::Function& function, const ir::Region& region);

}  // namespace qd::codegen

#pragma once

#include <map>

#include "quadrants/codegen/cpu/compile.h"
#include "quadrants/core/analysis/cost.h"
#include "quadrants/core/analysis/lane_shapes.h"

namespace qd::codegen {

// A For in scalar code whose rounds are independent, and run on lanes.
struct VectorLoop {
  int lanes;
  bool masked;                    // short lists leave too much to a scalar remainder
  std::vector<Combine> combines;  // for each carried value
};
using VectorLoops = std::map<ir::Value, VectorLoop>;

// How a parallel loop is spread over SIMD lanes.
struct LanePlan {
  // What becomes of the iterations of a row that do not fill a vector, or are outside the interior. Each copy of the
  // body costs compile time.
  enum class Tail : uint8_t {
    Scalar,  // a second copy of the body, with one lane
    Masked,  // a second copy, under a mask
    Merged,  // the only copy runs under a mask
  };

  int lanes = 1;
  std::string_view why_one_lane;
  // The lanes that reductions are spread over, even where one runs at a time. That keeps their rounding the same.
  int accumulator_lanes = 1;
  Tail tail = Tail::Scalar;
  bool in_order = false;    // one thread, ascending
  bool repeatable = false;  // running an iteration twice does no harm, so a row's last vector may overlap
  // Stores that fill an array which the loop does not read. If that is large, they bypass the cache.
  ir::Values streaming_stores;
  ir::Interior interior;
  VectorLoops vector_loops;
  ir::Cost cost;
  float cycles = 0;  // for one iteration, as planned
};

// Both plans throw a CompileError if local arrays would not fit the stack.
class LanePlanner {
 public:
  LanePlanner(const ir::Function& function, std::span<const uint32_t> uses, const CpuOptions& options)
      : f_(function), uses_(uses), options_(options) {}

  LanePlan plan_parallel(ir::Value loop) const;
  VectorLoops plan_serial(const ir::Region& task) const;

 private:
  // The inner loops that gain from lanes, and what each then costs in all.
  struct InnerPlan {
    VectorLoops loops;
    std::map<ir::Value, float> cycles;
  };

  int natural_lanes(ir::Value loop, const ir::Cost& cost) const;
  // Why a loop must not run on that many lanes, or nothing.
  std::string_view obstacle(ir::Value loop, int lanes) const;
  void plan_stores(ir::Value loop, LanePlan& plan) const;
  std::optional<std::vector<Combine>> independent_rounds(ir::Value loop, bool is_batch) const;
  void plan_inner(const ir::Region& region, InnerPlan& plan, bool is_outermost) const;

  const ir::Function& f_;
  std::span<const uint32_t> uses_;
  const CpuOptions& options_;
};

}  // namespace qd::codegen

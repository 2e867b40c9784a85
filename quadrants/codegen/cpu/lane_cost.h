#pragma once

#include <map>

#include "quadrants/core/analysis/lane_shapes.h"
#include "quadrants/core/artifact/cpu_level.h"

namespace qd::codegen {

// A guess: a bound that is read from memory is usually the length of a short list, and a `while` is short too.
bool is_short_list(const ir::Function& function, ir::Value loop);

// Whether the iterations look like copies of one system whose state lies side by side, as in `x[part, env]`. Those tend
// to take the same branches and to compute the same indices, which no estimate of divergence would credit.
bool is_batch_of_systems(const ir::Function& function, ir::Value loop, const ir::LaneShapes& shapes);

// Estimates the cycles that one iteration of a loop takes. It is meant to rank ways to spread that loop over lanes.
class LaneCost {
 public:
  // `shapes` are those along the loop. With one lane they only tell which branches will be hard to predict.
  LaneCost(const ir::Function& function, const ir::LaneShapes& shapes, const CpuLevel& level, int lanes)
      : f_(function), shapes_(shapes), level_(level), lanes_(static_cast<float>(lanes)) {}

  // `whole_loops` gives the cost of inner loops that are run in some other way.
  float of(const ir::Region& body, const std::map<ir::Value, float>& whole_loops = {}) const;
  // A guess where it is not a constant.
  float trips(ir::Value loop) const;

 private:
  float of_arithmetic(ir::Value node) const;
  float of_access(ir::Value node, ir::Value previous) const;

  const ir::Function& f_;
  const ir::LaneShapes& shapes_;
  const CpuLevel& level_;
  float lanes_;
};

}  // namespace qd::codegen

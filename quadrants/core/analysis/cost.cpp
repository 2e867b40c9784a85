#include "quadrants/core/analysis/cost.h"

#include <algorithm>

namespace qd::ir {
namespace {

constexpr int64_t kGuessedTrips = 16;
constexpr float kMaxWeight = 1e12F;

void accumulate(const Function& f, const Region& region, float weight, Cost& cost) {
  for (const Value value : region.nodes) {
    const Op op = f[value].op;
    ++cost.nodes;
    cost.cycles += weight * info(op).cycles;
    cost.pure &= info(op).effect == Effect::Pure || op == Op::If;
    if (op == Op::Scatter) cost.scatters += weight;
    if (!f.is_control(value)) continue;
    float inner_weight = weight;
    if (is_loop(op)) {
      const auto trips = f.trip_count(value);
      cost.has_loops = true;
      cost.unbounded |= !trips;
      inner_weight = std::min(weight * static_cast<float>(trips.value_or(kGuessedTrips)), kMaxWeight);
    }
    for (const Region& inner : f.control(value).regions) accumulate(f, inner, inner_weight, cost);
  }
}

}  // namespace

Cost cost_of(const Function& function, const Region& region) {
  Cost cost;
  accumulate(function, region, 1, cost);
  return cost;
}

}  // namespace qd::ir

#include "quadrants/codegen/cpu/lane_plan.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "quadrants/codegen/cpu/lane_cost.h"
#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/analysis/stretches.h"
#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

using ir::Op;
using ir::Usage;

// Well inside the smallest thread stack.
constexpr int64_t kMaxLocalBytes = 1 << 20;

constexpr int kMaxLanes = 32;
constexpr int64_t kMaxQuadrupledNodes = 16;
constexpr int64_t kMaxDoubledNodes = 200;
constexpr int64_t kMaxDoubledDividingNodes = 700;
constexpr int64_t kMaxScalarTailNodes = 24;
constexpr int64_t kMaxCopiedNodes = 150;
constexpr int64_t kMaxInteriorNodes = 500;
constexpr int64_t kMaxVectorLoopNodes = 1000;
constexpr float kVectorLoopSetup = 8;
// The estimates are rough, so the plainer plan gives way only to a clear gain.
constexpr float kClearGain = 0.8F;

}  // namespace

int LanePlanner::natural_lanes(ir::Value loop, const ir::Cost& cost) const {
  if (options_.lanes != 0) return options_.lanes;
  const ir::LaneShapes shapes(f_, loop);
  std::map<int, int64_t> values_of_width;
  bool accumulates = !f_.control(loop).results.empty();
  int64_t nodes_in_loops = 0;
  int64_t divisions = 0;
  bool combines_lanes = false;
  f_.walk(f_.region(loop), [&](ir::Value value) {
    const Type type = f_.type_of(value);
    if (type != Type::Void && type != Type::U1 && shapes[value].kind == ir::LaneShape::Kind::Varying)
      ++values_of_width[std::max(bits_of(type), is_integer(type) ? 16 : 32)];
    accumulates |= f_[value].op == Op::Reduce && cost.nodes <= kMaxScalarTailNodes;
    const Op op = f_[value].op;
    divisions += (op == Op::Div || op == Op::Sqrt || op == Op::Rsqrt) && shapes[value].is_varying();
    combines_lanes |= op == Op::Scatter &&
                      std::ranges::all_of(f_.indices(value), [&](ir::Value i) { return shapes[i].is_uniform(); });
    if (!is_loop(f_[value].op) || cost.nodes > kMaxScalarTailNodes) return;
    const ir::Cost inside = ir::cost_of(f_, f_.region(value));
    const bool is_chain = inside.pure && f_.carried_params(value).size() == 1;
    nodes_in_loops += is_chain ? inside.nodes : kMaxQuadrupledNodes + 1;
  });
  const int64_t usual = values_of_width[32];
  const int width = values_of_width[64] > usual + values_of_width[16]   ? 64
                    : values_of_width[16] > usual + values_of_width[64] ? 16
                                                                        : 32;
  int lanes = options_.level.register_bits / width;
  // An inner loop or a sum waits on its own previous round. Two registers for each value give two independent chains,
  // and a short chain through a single value leaves room for four.
  // A solver waits so long on its divisions that two chains gain even though they spill.
  const int64_t most_nodes = divisions >= 4 ? kMaxDoubledDividingNodes : kMaxDoubledNodes;
  if ((cost.has_loops || accumulates) && cost.nodes <= most_nodes) lanes *= 2;
  if (cost.has_loops && nodes_in_loops <= kMaxQuadrupledNodes && cost.nodes <= kMaxScalarTailNodes) lanes *= 2;
  // Combining the lanes costs about the same for any number of them.
  if (combines_lanes && cost.has_loops && cost.nodes <= kMaxDoubledNodes) lanes *= 2;
  lanes = std::min(lanes, kMaxLanes);
  const auto row = f_.trip_count(loop, f_.counters(loop).size() - 1);
  if (row && *row < lanes) lanes = *row <= 2 ? 1 : static_cast<int>(std::bit_ceil(static_cast<uint64_t>(*row)));
  return lanes == 2 ? 4 : lanes;
}

std::string_view LanePlanner::obstacle(ir::Value loop, int lanes) const {
  // Lockstep lanes would interleave the lines of different iterations, and share their times.
  bool observes = false;
  f_.walk(f_.region(loop),
          [&](ir::Value value) { observes |= f_[value].op == Op::Print || f_[value].op == Op::Clock; });
  if (local_bytes(f_, f_.region(loop), kMaxLocalBytes) * lanes > kMaxLocalBytes)
    return "its local arrays are too large to have one for each lane";
  if (walks_stretches(f_, loop)) return "each iteration is a long stretch of work";
  if (observes) return "it prints or reads the clock";
  return iterations_may_wait(f_, loop, uses_) ? "its iterations may wait for each other" : "";
}

std::optional<std::vector<Combine>> LanePlanner::independent_rounds(ir::Value loop, bool is_batch) const {
  const ir::Region& body = f_.region(loop);
  bool plain = f_.integer(body.yields[0]) == 1;
  std::set<ir::ArrayId> own_locals;
  f_.walk(body, [&](ir::Value value) {
    const Op op = f_[value].op;
    // A failed assertion leaves exactly the effects of the rounds before it. Checks that are ours, and not the
    // program's, carry their conditions.
    plain &= op != Op::Check || (is_batch && !f_.constant(f_.operand(value, 0)));
    if (op == Op::Declare) own_locals.insert(f_[value].imm);
    if (!is_access(op)) return;
    plain &= (op == Op::Load || op == Op::Store) &&
             (f_.array_of(value).space != ir::Space::Local || own_locals.contains(f_[value].imm));
  });
  if (!plain) return std::nullopt;
  for (const auto& [alias_class, usage] : memory_usage(f_, loop, uses_).by_class) {
    if (usage != Usage::ReadOnly && usage != Usage::Owned) return std::nullopt;
  }
  std::vector<Combine> combines;
  for (const ir::Value param : f_.carried_params(loop)) {
    const auto combine = accumulation_of(f_, loop, combines.size());
    const bool rounds = is_float(f_.type_of(param)) && (combine == Combine::Add || combine == Combine::Mul);
    if (!combine || (rounds && !options_.common.fast_math)) return std::nullopt;
    combines.push_back(*combine);
  }
  return combines;
}

// Inner loops are planned first. A loop takes the lanes from those inside it if it makes better use of them.
void LanePlanner::plan_inner(const ir::Region& region, InnerPlan& plan, bool is_outermost) const {
  for (const ir::Value node : region.nodes) {
    if (!f_.is_control(node)) continue;
    for (const ir::Region& inner : f_.control(node).regions)
      plan_inner(inner, plan, is_outermost && !is_loop(f_[node].op));
    if (f_[node].op != Op::For) continue;
    const ir::Region& body = f_.region(node);
    const ir::Cost cost = ir::cost_of(f_, body);
    const bool is_large = cost.nodes > kMaxVectorLoopNodes;
    if (is_large && !is_outermost) continue;
    int lanes = natural_lanes(node, cost);
    const ir::LaneShapes shapes(f_, node);
    const bool is_batch = is_outermost && cost.has_loops && is_batch_of_systems(f_, node, shapes);
    const bool masked = is_short_list(f_, node) || is_batch;
    if (masked && options_.lanes == 0) lanes = std::min(lanes, options_.level.register_bits / 32);
    if (lanes == 1 || (is_large && !is_batch) || !obstacle(node, lanes).empty()) continue;
    auto combines = independent_rounds(node, is_batch);
    if (!combines) continue;
    const LaneCost vector(f_, shapes, options_.level, lanes);
    const float scalar_round = LaneCost(f_, shapes, options_.level, 1).of(body, plan.cycles) + 1;
    const float trips = vector.trips(node);
    const float remainder = std::fmod(trips, static_cast<float>(lanes));
    // Half of a masked last vector is idle, on average.
    const float cycles = kVectorLoopSetup + (masked ? (trips + static_cast<float>(lanes) / 2) * vector.of(body)
                                                    : (trips - remainder) * vector.of(body) + remainder * scalar_round);
    if (options_.lanes == 0 && !is_batch && cycles > kClearGain * trips * scalar_round) continue;
    plan.loops[node] = {lanes, masked, std::move(*combines)};
    plan.cycles[node] = cycles;
    // What remains for the scalar loop is too little to be worth more code.
    f_.walk(body, [&](ir::Value inner) { plan.loops.erase(inner); });
  }
}

VectorLoops LanePlanner::plan_serial(const ir::Region& task) const {
  local_bytes(f_, task, kMaxLocalBytes);
  InnerPlan inner;
  plan_inner(task, inner, true);
  return std::move(inner.loops);
}

void LanePlanner::plan_stores(ir::Value loop, LanePlan& plan) const {
  std::set<ir::ArrayId> read;
  std::set<ir::ArrayId> written;
  bool only_stores = true;
  f_.walk(f_.region(loop), [&](ir::Value value) {
    const Op op = f_[value].op;
    if (!is_access(op) || f_.array_of(value).space == ir::Space::Local) return;
    (op == Op::Store ? written : read).insert(f_.array_of(value).alias_class);
    only_stores &= op == Op::Load || op == Op::Store;
  });
  // Aligning the vectors would change how a reduction rounds.
  if (!only_stores) return;
  plan.repeatable = std::ranges::none_of(written, [&](ir::ArrayId id) { return read.contains(id); });
  for (const ir::Value node : f_.region(loop).nodes) {
    if (f_[node].op != Op::Store || f_.array_of(node).space == ir::Space::Local ||
        read.contains(f_.array_of(node).alias_class) || plan.cost.has_loops) {
      continue;
    }
    // Each counter has an axis of its own, so the store is known before the body runs.
    const ir::Array& array = f_.array_of(node);
    const auto indices = f_.indices(node).first(array.rank() - array.element_rank);
    const int64_t stride = indices.empty() ? 0 : array.axes[indices.size() - 1].stride;
    int64_t element = size_of(array.type);
    for (size_t axis = indices.size(); axis < array.rank(); ++axis) element *= array.axes[axis].extent;
    const auto is_constant = [&](ir::Value index) { return f_.integer(index).has_value(); };
    if (std::ranges::equal(indices, f_.counters(loop)) && stride == element &&
        std::ranges::all_of(f_.indices(node).last(array.element_rank), is_constant)) {
      plan.streaming_stores.push_back(node);
    }
  }
}

LanePlan LanePlanner::plan_parallel(ir::Value loop) const {
  const ir::Region& body = f_.region(loop);
  LanePlan plan{.cost = ir::cost_of(f_, body)};
  const ir::Cost& cost = plan.cost;
  plan.lanes = natural_lanes(loop, cost);
  plan.why_one_lane = obstacle(loop, plan.lanes);
  if (!plan.why_one_lane.empty()) {
    plan.lanes = 1;
  } else if (plan.lanes == 1) {
    plan.why_one_lane = options_.lanes == 1 ? "the options ask for one lane" : "its last axis is too short";
  }

  if (cost.nodes <= kMaxInteriorNodes) plan.interior = ir::interior_of(f_, loop);
  const ir::LaneShapes shapes(f_, loop, plan.interior);
  InnerPlan inner;
  plan_inner(body, inner, false);
  const float scalar = LaneCost(f_, shapes, options_.level, 1).of(body, inner.cycles) + 1;
  plan.cycles = LaneCost(f_, shapes, options_.level, plan.lanes).of(body) + 1 / static_cast<float>(plan.lanes);
  if (plan.lanes == 1 ||
      (options_.lanes == 0 && scalar < kClearGain * plan.cycles && !is_batch_of_systems(f_, loop, shapes))) {
    if (plan.lanes != 1) plan.why_one_lane = "lanes are estimated to be slower than one iteration at a time";
    plan.lanes = 1;
    plan.cycles = scalar;
    plan.vector_loops = std::move(inner.loops);
  }

  // Nothing above depends on the number of threads, so neither does any rounding.
  plan.accumulator_lanes = plan.lanes;
  const ir::MemoryUsage memory = memory_usage(f_, loop, uses_);
  bool lanes_conflict = false;
  for (const auto& [alias_class, usage] : memory.by_class) {
    plan.in_order |= usage == Usage::Ordered || (usage == Usage::Contended && options_.in_order);
    lanes_conflict |= usage >= Usage::Contended && !memory.owned_in_row.contains(alias_class);
  }
  // A loop that runs in order does so for all its arrays, and not only for the one that made it.
  if (plan.in_order && lanes_conflict) {
    plan.lanes = 1;
    plan.why_one_lane = "its iterations may depend on each other, so one thread runs them in order";
  }

  if (plan.lanes == 1) {
    plan.interior = {};
  } else if (!plan.interior.known.empty()) {
    plan.tail = LanePlan::Tail::Masked;
  } else if (cost.has_loops || cost.nodes > kMaxScalarTailNodes || cost.cycles > kMaxScalarTailNodes) {
    plan.tail = cost.nodes <= kMaxCopiedNodes ? LanePlan::Tail::Masked : LanePlan::Tail::Merged;
  }
  if (plan.lanes > 1 && plan.tail != LanePlan::Tail::Merged) plan_stores(loop, plan);
  // With the last vector overlapping, the second copy has only the edges left to run.
  if (plan.repeatable && !plan.interior.known.empty() && has_thin_edges(f_, loop, plan.interior))
    plan.tail = LanePlan::Tail::Scalar;
  return plan;
}

}  // namespace qd::codegen

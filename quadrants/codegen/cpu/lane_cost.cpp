#include "quadrants/codegen/cpu/lane_cost.h"

#include <algorithm>
#include <unordered_map>

#include "quadrants/core/analysis/affine.h"

namespace qd::codegen {
namespace {

using ir::Op;

// For each lane.
constexpr float kStridedLoad = 0.9F;
constexpr float kGather = 1.7F;
constexpr float kScatter = 1.5F;
constexpr float kNextComponent = 0.3F;

constexpr float kNarrowing = 3;

// The share of lanes that are busy in a loop that they leave at different times.
constexpr float kDivergentOccupancy = 0.6F;
constexpr float kMisprediction = 14;
constexpr float kMaxCycles = 1e12F;
// With the arithmetic of the address.
constexpr float kLoadLatency = 7;

// The most loads that wait for each other between one round of a loop and the next, as in a walk down a tree.
int chased_loads(const ir::Function& f, ir::Value loop) {
  const auto params = f.carried_params(loop);
  if (params.empty()) return 0;
  std::unordered_map<ir::Value, int> loads_before;  // for the values that depend on the previous round
  for (const ir::Value param : params) loads_before[param] = 0;
  const auto follow = [&](ir::Value value, ir::Value input, int loads) {
    const auto found = loads_before.find(input);
    if (found == loads_before.end()) return;
    const int depth = found->second + loads;
    loads_before[value] = std::max(loads_before[value], depth);
  };
  for (ir::Value value = params[0]; value < loop; ++value) {
    if (f[value].op == Op::Result) {
      if (f[f.owner(value)].op != Op::If) continue;
      for (const ir::Region& arm : f.control(f.owner(value)).regions) follow(value, arm.yields[f.position(value)], 0);
    } else if (f[value].op == Op::Load || info(f[value].op).effect == ir::Effect::Pure) {
      for (const ir::Value input : f.operands(value)) follow(value, input, f[value].op == Op::Load);
    }
  }
  for (const ir::Value yield : std::span(f.region(loop).yields).subspan(1)) follow(loop, yield, 0);
  return loads_before[loop];
}

}  // namespace

bool is_short_list(const ir::Function& function, ir::Value loop) {
  if (function[loop].op == Op::Loop) return true;
  const auto is_loaded = [&](ir::Value value) { return function[value].op == Op::Load; };
  const ir::Value end = function.operand(loop, 1);
  // The second form is a start and a count.
  return is_loaded(end) || (function[end].op == Op::Add && std::ranges::all_of(function.operands(end), is_loaded));
}

bool is_batch_of_systems(const ir::Function& function, ir::Value loop, const ir::LaneShapes& shapes) {
  constexpr int64_t kMinAccesses = 8;
  constexpr int64_t kMinSystems = 4;
  bool are_few = false;
  int64_t side_by_side = 0;
  int64_t scattered = 0;
  int64_t strided = 0;
  function.walk(function.region(loop), [&](ir::Value value) {
    if (!is_access(function[value].op) || function.array_of(value).space == ir::Space::Local) return;
    const auto indices = function.indices(value);
    if (ir::adjacent_index(function, value) == shapes.lane_index()) {
      const ir::Array& array = function.array_of(value);
      const int64_t extent = array.axes[std::ranges::find(indices, shapes.lane_index()) - indices.begin()].extent;
      are_few |= extent != ir::kDynamic && extent < kMinSystems;
      side_by_side += indices.size() > array.element_rank + 1;
    } else if (std::ranges::count(indices, shapes.lane_index()) != 0) {
      ++strided;
    } else {
      scattered += std::ranges::any_of(indices, [&](ir::Value index) { return !shapes[index].is_uniform(); });
    }
  });
  return !are_few && side_by_side >= kMinAccesses && 4 * side_by_side >= scattered + strided;
}

float LaneCost::trips(ir::Value loop) const {
  if (const auto fixed = f_.trip_count(loop)) return static_cast<float>(*fixed);
  return is_short_list(f_, loop) ? 12 : 100;
}

float LaneCost::of_arithmetic(ir::Value node) const {
  const float cycles = info(f_[node].op).cycles + (is_narrow_float(f_.type_of(node)) ? kNarrowing : 0);
  if (lanes_ == 1 || !shapes_[node].is_varying()) return cycles / lanes_;
  const Type type = f_.operands(node).empty() ? Type::I32 : f_.type_of(f_.operands(node).back());
  const bool divides = f_[node].op >= Op::Quot && f_[node].op <= Op::Mod && is_integer(type);
  if (divides && bits_of(type) == 64) return cycles;
  return cycles * std::max(1 / lanes_,
                           static_cast<float>(std::max(bits_of(type), is_integer(type) && type != Type::U1 ? 16 : 32)) /
                               static_cast<float>(level_.register_bits));
}

float LaneCost::of_access(ir::Value node, ir::Value previous) const {
  const Op op = f_[node].op;
  const float cycles = info(op).cycles;
  const bool is_regular = std::ranges::none_of(f_.indices(node), [&](ir::Value i) { return shapes_[i].is_varying(); });
  const bool takes_turns = op == Op::Atomic || op == Op::CompareSwap || (op == Op::Scatter && !is_regular);
  if (lanes_ == 1 || takes_turns) return op == Op::Load ? cycles / 2 : cycles;
  const ir::Array& array = f_.array_of(node);
  const auto indices = f_.indices(node);
  bool erratic = false;
  bool strided = false;
  const bool is_next = f_[previous].op == op && ir::distance(f_, previous, node) == size_of(array.type);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const ir::LaneShape shape = shapes_[indices[axis]];
    const int64_t stride = array.axes[axis].stride;
    erratic |= shape.kind == ir::LaneShape::Kind::Varying;
    strided |= !shape.is_uniform() && (stride == ir::kDynamic || stride > 4 * size_of(array.type) || shape.stride > 1);
  }
  if (!erratic && !strided) return cycles * 32 / static_cast<float>(level_.register_bits);
  if (is_next) return kNextComponent;
  return op == Op::Store ? kScatter : erratic ? kGather : kStridedLoad;
}

float LaneCost::of(const ir::Region& body, const std::map<ir::Value, float>& whole_loops) const {
  float total = 0;
  ir::Value previous = ir::kNoValue;
  for (const ir::Value node : body.nodes) {
    if (const auto known = whole_loops.find(node); known != whole_loops.end()) {
      total += known->second;
    } else if (!f_.is_control(node)) {
      total += is_access(f_[node].op) ? of_access(node, previous) : of_arithmetic(node);
    } else {
      float inside = 1 / lanes_;
      for (const ir::Region& region : f_.control(node).regions) inside += of(region, whole_loops);
      const bool diverges = shapes_.diverges(f_, node);
      if (f_[node].op == Op::If) {
        total += lanes_ > 1 && diverges ? inside : inside * 0.6F + (diverges ? kMisprediction / 4 : 0);
      } else {
        // Lanes wait for their loads together.
        inside = std::max(inside, kLoadLatency * static_cast<float>(chased_loads(f_, node)) / lanes_);
        total += inside * trips(node) / (lanes_ > 1 && diverges ? kDivergentOccupancy : 1) +
                 (diverges ? kMisprediction / lanes_ : 0);
      }
    }
    previous = node;
  }
  return std::min(total, kMaxCycles);
}

}  // namespace qd::codegen

#include <algorithm>
#include <deque>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/lane_shapes.h"
#include "quadrants/core/analysis/stretches.h"
#include "quadrants/core/passes/passes.h"

namespace qd::ir {
namespace {

// These bound the work for each access.
constexpr size_t kMaxOpen = 16;
constexpr size_t kMaxPassed = 32;
constexpr size_t kMaxReach = 400;
constexpr int64_t kMaxClusterBytes = 256;

// Loads move up to the first of their cluster, and writes down to the last. Indices that differ within a cluster are
// components, which need no check, or neighbours along one axis, whose checks move up with the load.
class Clustering {
 public:
  Clustering(const Function& function, const LaneShapes& shapes, Values& nodes)
      : f_(function), shapes_(shapes), placed_(nodes.size()), pulled_(nodes.size()) {
    for (size_t position = 0; position < nodes.size(); ++position) add(nodes[position], position);
    nodes.clear();
    for (size_t position = 0; position < placed_.size(); ++position) {
      Values& cluster = placed_[position];
      if (cluster.size() > 1) {
        std::ranges::sort(cluster, {}, [&, any = cluster[0]](Value v) { return std::pair(distance(f_, any, v), v); });
      }
      nodes.insert(nodes.end(), pulled_[position].begin(), pulled_[position].end());
      nodes.insert(nodes.end(), cluster.begin(), cluster.end());
    }
  }

 private:
  struct Cluster {
    size_t position;
    Values passed;  // for loads: the stores since the first to memory that a member could be in
  };

  bool is_component(Value access, size_t axis) const {
    if (axis >= f_.array_of(access).rank()) return true;
    const Axis& along = f_.array_of(access).axes[axis];
    const int64_t index = f_.integer(f_.operand(access, axis)).value_or(-1);
    return along.stride != kDynamic && index >= 0 && index < along.extent;
  }

  // Empty if they cannot share a cluster. Otherwise the value that their indices are different offsets from, if any.
  std::optional<Value> relation(Value a, Value b) const {
    if (f_[a].op != f_[b].op || !distance(f_, a, b)) return std::nullopt;
    const Array& first = f_.array_of(a);
    const Array& second = f_.array_of(b);
    const bool is_one = &first == &second;
    if (!is_one && (f_[a].op == Op::Scatter || std::abs(*distance(f_, a, b)) > kMaxClusterBytes)) return std::nullopt;
    Value base = kNoValue;
    for (size_t axis = 0; axis < std::max(first.rank(), second.rank()); ++axis) {
      if (is_component(a, axis) && is_component(b, axis)) continue;
      if (axis >= std::min(first.rank(), second.rank()) || first.axes[axis].extent != second.axes[axis].extent)
        return std::nullopt;
      if (f_.operand(a, axis) == f_.operand(b, axis)) continue;
      base = displacement_of(f_, f_.operand(a, axis)).base;
      const bool is_last = axis + 1 + first.element_rank == first.rank() && first.space != Space::Local;
      if (!is_one || !is_last || base == kNoValue || !shapes_[base].is_spread()) return std::nullopt;
    }
    return base;
  }

  bool may_share_memory(Value a, Value b) const { return f_.array_of(a).alias_class == f_.array_of(b).alias_class; }

  bool misses_all(Value access, const Values& others) const {
    return std::ranges::all_of(others, [&](Value other) {
      return !may_share_memory(access, other) || are_distinct(f_, f_.indices(access), f_.indices(other));
    });
  }

  // Moves the offsets from `base`, and their checks, ahead of the cluster at `to`. False if one cannot go there. Checks
  // keep their order, so that the first to fail is the one reported: those in the way move too.
  bool pull(Value base, size_t to, size_t from) {
    if (from - to > kMaxReach) return false;
    const auto is_offset = [&](Value v) { return displacement_of(f_, v).base == base; };
    std::unordered_set<Value> moving;
    const auto moves = [&](Value v) { return moving.contains(v); };
    bool is_before_check = false;
    for (size_t position = from - 1; position > to; --position) {
      for (const Values* nodes : {&placed_[position], &pulled_[position]}) {
        for (const Value v : std::views::reverse(*nodes)) {
          const bool is_check = f_[v].op == Op::CheckIndex;
          is_before_check |= is_check && is_offset(f_.operand(v, 0));
          if (is_check ? !is_before_check : !is_offset(v) && !moves(v)) continue;
          if (!is_check && info(f_[v].op).effect != Effect::Pure) return false;
          moving.insert(v);
          moving.insert(f_.operands(v).begin(), f_.operands(v).end());
        }
      }
    }
    if (std::ranges::any_of(placed_[to], moves)) return false;
    for (size_t position = to + 1; position < from; ++position) {
      for (Values* nodes : {&pulled_[position], &placed_[position]}) {
        std::ranges::copy_if(*nodes, std::back_inserter(pulled_[to]), moves);
        std::erase_if(*nodes, moves);
      }
    }
    return true;
  }

  // Whether no later access may join `cluster`, now that it has met this one.
  bool closes(Cluster& cluster, Value access) const {
    const Values& members = placed_[cluster.position];
    if (f_[members[0]].op == Op::Scatter) return members.size() >= kMaxPassed;
    if (f_[members[0]].op == Op::Store) return members.size() >= kMaxPassed || !misses_all(access, members);
    // Any array of the record may yet join, whatever it overlaps.
    const Array& array = f_.array_of(access);
    const uint32_t record = f_.array_of(members[0]).record;
    const bool matters =
        may_share_memory(access, members[0]) || (record != 0 && (array.record == record || !array.is_field));
    if (f_[access].op != Op::Load && matters) cluster.passed.push_back(access);
    return cluster.passed.size() > kMaxPassed;
  }

  void add(Value value, size_t position) {
    placed_[position] = {value};
    const Op op = f_[value].op;
    if (info(op).effect == Effect::Pure || op == Op::CheckIndex || op == Op::Reduce) return;
    if ((op != Op::Load && op != Op::Store && op != Op::Scatter) || f_.array_of(value).shifted_alias) {
      open_.clear();
      return;
    }
    std::erase_if(open_, [&](Cluster& cluster) { return closes(cluster, value); });
    const auto joined = std::ranges::find_if(open_, [&](const Cluster& cluster) {
      const auto base = relation(placed_[cluster.position][0], value);
      if (!base || !misses_all(value, cluster.passed)) return false;
      return op != Op::Load || *base == kNoValue || pull(*base, cluster.position, position);
    });
    if (joined == open_.end()) {
      if (open_.size() == kMaxOpen) open_.pop_front();
      open_.push_back({position, {}});
      return;
    }
    placed_[position].clear();
    placed_[joined->position].push_back(value);
    if (op != Op::Load) std::swap(placed_[std::exchange(joined->position, position)], placed_[position]);
  }

  const Function& f_;
  const LaneShapes& shapes_;
  std::vector<Values> placed_;
  std::vector<Values> pulled_;  // what goes just before each position
  std::deque<Cluster> open_;
};

void cluster_in(Function& function, const LaneShapes& shapes, Value control) {
  for (Region& region : function.controls[function[control].imm].regions) {
    const Clustering clustering(function, shapes, region.nodes);
    for (const Value value : region.nodes) {
      if (function.is_control(value)) cluster_in(function, shapes, value);
    }
  }
}

}  // namespace

void cluster_accesses(Function& function) {
  for (const Value task : function.body.nodes) {
    const Value loop = function.parallel_loop_of(task);
    if (loop != kNoValue && !walks_stretches(function, loop)) cluster_in(function, LaneShapes(function, loop), loop);
  }
}

}  // namespace qd::ir

#include <algorithm>
#include <deque>
#include <utility>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/passes/passes.h"

namespace qd::ir {
namespace {

// These bound the work for each access.
constexpr size_t kMaxOpen = 16;
constexpr size_t kMaxPassed = 32;

// Loads move up to the first of their cluster, and stores down to the last. Only indices that need no check differ
// within a cluster, so the first load's checks cover the others.
class Clustering {
 public:
  Clustering(const Function& function, Values& nodes) : f_(function), placed_(nodes.size()) {
    for (size_t position = 0; position < nodes.size(); ++position) add(nodes[position], position);
    nodes.clear();
    const auto by_address = [&](Value a, Value b) {
      return std::ranges::lexicographical_compare(f_.indices(a), f_.indices(b),
                                                  [&](Value i, Value j) { return f_.integer(i) < f_.integer(j); });
    };
    for (Values& cluster : placed_) {
      std::ranges::sort(cluster, by_address);
      nodes.insert(nodes.end(), cluster.begin(), cluster.end());
    }
  }

 private:
  struct Cluster {
    size_t position;
    Values passed;  // for loads: the stores to the same memory since the first
  };

  bool is_component(Value access, size_t axis) const {
    const Axis& along = f_.array_of(access).axes[axis];
    const int64_t index = f_.integer(f_.operand(access, axis)).value_or(-1);
    return along.stride != kDynamic && index >= 0 && index < along.extent;
  }

  bool same_element(Value a, Value b) const {
    if (f_[a].op != f_[b].op || f_[a].imm != f_[b].imm) return false;
    for (size_t axis = 0; axis < f_.array_of(a).rank(); ++axis) {
      if (f_.operand(a, axis) != f_.operand(b, axis) && !(is_component(a, axis) && is_component(b, axis))) return false;
    }
    return true;
  }

  bool misses_all(Value access, const Values& others) const {
    return std::ranges::all_of(others,
                               [&](Value other) { return are_distinct(f_, f_.indices(access), f_.indices(other)); });
  }

  void add(Value value, size_t position) {
    placed_[position] = {value};
    const Op op = f_[value].op;
    if (info(op).effect == Effect::Pure || op == Op::CheckIndex || op == Op::Reduce || op == Op::Scatter) return;
    if ((op != Op::Load && op != Op::Store) || f_.array_of(value).shifted_alias) {
      open_.clear();
      return;
    }
    std::erase_if(open_, [&](Cluster& cluster) {
      const Values& members = placed_[cluster.position];
      if (f_.array_of(members[0]).alias_class != f_.array_of(value).alias_class) return false;
      if (f_[members[0]].op == Op::Store) return members.size() >= kMaxPassed || !misses_all(value, members);
      if (op == Op::Store) cluster.passed.push_back(value);
      return cluster.passed.size() > kMaxPassed;
    });
    const auto joined = std::ranges::find_if(open_, [&](const Cluster& cluster) {
      return same_element(placed_[cluster.position][0], value) && misses_all(value, cluster.passed);
    });
    if (joined == open_.end()) {
      if (open_.size() == kMaxOpen) open_.pop_front();
      open_.push_back({position, {}});
      return;
    }
    placed_[position].clear();
    placed_[joined->position].push_back(value);
    if (op == Op::Store) std::swap(placed_[std::exchange(joined->position, position)], placed_[position]);
  }

  const Function& f_;
  std::vector<Values> placed_;
  std::deque<Cluster> open_;
};

void cluster_in(Function& function, Value control) {
  for (Region& region : function.controls[function[control].imm].regions) {
    const Clustering clustering(function, region.nodes);
    for (const Value value : region.nodes) {
      if (function.is_control(value)) cluster_in(function, value);
    }
  }
}

}  // namespace

void cluster_accesses(Function& function) {
  for (const Value task : function.body.nodes) {
    if (const Value loop = function.parallel_loop_of(task)) cluster_in(function, loop);
  }
}

}  // namespace qd::ir

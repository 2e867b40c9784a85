#include <algorithm>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class AxisChoice : public Rewriter {
 public:
  explicit AxisChoice(Function& function) : Rewriter(function), uses_(function.count_uses()) {}

 private:
  // How many accesses have `counter` as the index that runs fastest through memory.
  int64_t adjacent_accesses(Value loop, Value counter) const {
    int64_t count = 0;
    old.walk(old.region(loop),
             [&](Value value) { count += is_access(old[value].op) && adjacent_index(old, value) == counter; });
    return count;
  }

  bool is_independent(Value loop, Value counter) const {
    const MemoryUsage memory = memory_usage(old, loop, uses_, counter);
    return std::ranges::all_of(memory.by_class, [&](const auto& entry) {
      return entry.second < Usage::Contended || memory.owned_in_row.contains(entry.first);
    });
  }

  size_t best_axis(Value loop) const {
    const auto counters = old.counters(loop);
    const size_t last = counters.size() - 1;
    bool prints = false;
    old.walk(old.region(loop), [&](Value value) { prints |= old[value].op == Op::Print; });
    if (prints || is_independent(loop, counters[last])) return last;
    for (size_t axis = 0; axis < last; ++axis) {
      if (adjacent_accesses(loop, counters[axis]) > 2 * adjacent_accesses(loop, counters[last]) &&
          is_independent(loop, counters[axis])) {
        return axis;
      }
    }
    return last;
  }

  void rewrite(Value value) override {
    const size_t rank = old[value].op == Op::Parallel ? old.counters(value).size() : 0;
    const size_t axis = rank > 1 ? best_axis(value) : 0;
    if (axis + 1 >= rank) return copy(value);
    const auto moved = static_cast<std::ptrdiff_t>(axis);
    Values counters = old.region(value).params;
    Values bounds = mapped(old.operands(value));
    std::rotate(counters.begin() + moved, counters.begin() + moved + 1, counters.end());
    std::rotate(bounds.begin() + 2 * moved, bounds.begin() + 2 * moved + 2, bounds.end());
    map(counters, b.open_region(std::vector(rank, Type::I32)));
    rewrite_nodes(old.region(value).nodes);
    b.location = old[value].location;
    b.make_control(Op::Parallel, bounds, b.close_region());
  }

  std::vector<uint32_t> uses_;
};

}  // namespace

void choose_lane_axis(Function& function) { AxisChoice(function).run(); }

}  // namespace qd::ir

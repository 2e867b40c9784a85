#include <set>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

constexpr int64_t kShortTrips = 4;
constexpr int64_t kMaxUnrolledNodes = 800;

bool is_short(const Function& function, Value loop, size_t axis) {
  return function.trip_count(loop, axis).value_or(kShortTrips + 1) <= kShortTrips;
}

class AxisNesting : public Rewriter {
  using Rewriter::Rewriter;

  void rewrite(Value value) override {
    const size_t rank = old[value].op == Op::Parallel ? old.region(value).params.size() : 0;
    size_t kept = rank;
    while (kept > 0 && is_short(old, value, kept - 1)) --kept;
    if (kept == 0 || kept == rank) {
      copy(value);
      return;
    }
    map(std::span(old.region(value).params).first(kept), b.open_region(std::vector(kept, Type::I32)));
    copy_as_nest(value, kept);
    b.make_control(Op::Parallel, mapped(old.operands(value).first(2 * kept)), b.close_region());
  }
};

class Unrolling : public Rewriter {
 public:
  explicit Unrolling(Function& function) : Rewriter(function) { choose(old.body); }

 private:
  // Returns the region's size once the chosen loops are unrolled.
  int64_t choose(const Region& region) {
    int64_t size = std::ssize(region.nodes);
    for (const Value value : region.nodes) {
      if (!old.is_control(value)) continue;
      int64_t inside = 0;
      for (const Region& inner : old.control(value).regions) inside += choose(inner);
      if (old[value].op == Op::For && is_short(old, value, 0) && old.control(value).results.empty() &&
          old.integer(old.region(value).yields[0]) == 1) {
        const int64_t unrolled = inside * old.trip_count(value).value_or(0);
        if (unrolled <= std::max(inside, kMaxUnrolledNodes)) {
          chosen_.insert(value);
          inside = unrolled;
        }
      }
      size += inside;
    }
    return size;
  }

  void rewrite(Value value) override {
    if (old[value].op != Op::For || !chosen_.contains(value)) {
      copy(value);
      return;
    }
    const Value begin = mapped(old.operand(value, 0));
    for (int64_t trip = 0; trip < old.trip_count(value); ++trip) {
      map(old.region(value).params[0], b.binary_constant(Op::Add, begin, trip));
      rewrite_nodes(old.region(value).nodes);
    }
  }

  std::set<Value> chosen_;
};

}  // namespace

void nest_short_axes(Function& function) { AxisNesting(function).run(); }

void unroll_short_loops(Function& function) { Unrolling(function).run(); }

}  // namespace qd::ir

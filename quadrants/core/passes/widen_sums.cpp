#include <algorithm>

#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Retypes the partial sums in the old function, and then casts wherever a use and its value disagree.
class SumWidening : public Rewriter {
 public:
  SumWidening(Function& function, const Values& sums) : Rewriter(function), widened_(old.nodes.size()) {
    for (const Value sum : sums) {
      if (widened_[sum]) continue;
      widened_[sum] = true;
      old.nodes[sum].type = old.type_of(sum) == Type::F32 ? Type::F64 : Type::F32;
    }
  }

 private:
  void rewrite_loop(Value loop) {
    const auto params = old.carried_params(loop);
    Values operands = mapped(old.operands(loop));
    const auto initial = std::span(operands).last(params.size());
    for (size_t i = 0; i < params.size(); ++i) initial[i] = b.cast(initial[i], old.type_of(params[i]));
    Region body = copy_region(old.region(loop));
    b.location = old[loop].location;
    const Values totals = b.make_control(old[loop].op, operands, std::move(body));
    const Values& results = old.control(loop).results;
    for (size_t i = 0; i < results.size(); ++i) map(results[i], b.cast(totals[i], old.type_of(results[i])));
  }

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (is_loop(op)) {
      rewrite_loop(value);
    } else if (widened_[value] && op != Op::Select) {
      const Value left = b.cast(mapped(old.operand(value, 0)), old.type_of(value));
      map(value, b.binary(op, left, b.cast(mapped(old.operand(value, 1)), old.type_of(value))));
    } else {
      copy(value);
    }
  }

  std::vector<bool> widened_;
};

// An f32 sum is widened only where it may have millions of terms, because that costs time: when it runs through the
// whole of a serial task's loop.
bool is_long_sum(const Function& function, Value task, Value loop, size_t position) {
  constexpr int64_t kFewTrips = 256;
  if (function.parallel_loop_of(task) != kNoValue || function.trip_count(loop).value_or(INT64_MAX) <= kFewTrips)
    return false;
  return function[function.initial_values(loop)[position]].op == Op::Param ||
         std::ranges::count(function.region(task).nodes, loop) != 0;
}

}  // namespace

void widen_sums(Function& function) {
  Values sums;
  for (const Value task : function.body.nodes) {
    function.walk(function.region(task), [&](Value loop) {
      for (size_t i = 0; is_loop(function[loop].op) && i < function.carried_params(loop).size(); ++i) {
        const Type type = function.type_of(function.carried_params(loop)[i]);
        if (!is_narrow_float(type) && (type != Type::F32 || !is_long_sum(function, task, loop, i))) continue;
        std::ranges::copy(partial_sums(function, loop, i), std::back_inserter(sums));
      }
    });
  }
  if (!sums.empty()) SumWidening(function, sums).run();
}

}  // namespace qd::ir

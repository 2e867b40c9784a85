#include <algorithm>

#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Retypes the partial sums in the old function, and then casts wherever a use and its value disagree.
class SumWidening : public Rewriter {
 public:
  explicit SumWidening(Function& function) : Rewriter(function), widened_(old.nodes.size()) {
    Values sums;
    old.walk(old.body, [&](Value loop) {
      for (size_t i = 0; is_loop(old[loop].op) && i < old.carried_params(loop).size(); ++i) {
        if (!is_narrow_float(old.type_of(old.carried_params(loop)[i]))) continue;
        std::ranges::copy(partial_sums(old, loop, i), std::back_inserter(sums));
      }
    });
    for (const Value sum : sums) {
      widened_[sum] = true;
      old.nodes[sum].type = Type::F32;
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
      const Value left = b.cast(mapped(old.operand(value, 0)), Type::F32);
      map(value, b.binary(op, left, b.cast(mapped(old.operand(value, 1)), Type::F32)));
    } else {
      copy(value);
    }
  }

  std::vector<bool> widened_;
};

}  // namespace

void widen_sums(Function& function) {
  const auto is_narrow_param = [](const Node& node) { return node.op == Op::Param && is_narrow_float(node.type); };
  if (std::ranges::any_of(function.nodes, is_narrow_param)) SumWidening(function).run();
}

}  // namespace qd::ir

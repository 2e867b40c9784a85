#include <algorithm>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// A costly node may stand under a condition that rarely holds.
constexpr float kMaxCyclesBeforeInnerLoop = 12;
// From a larger loop, values would go only as far as the stack, and many come from branches that are rarely taken.
constexpr Value kMaxNodes = 1500;

class InvariantHoisting : public Rewriter {
 public:
  explicit InvariantHoisting(Function& function) : Rewriter(function), hoisted_(old.nodes.size()) {}

 private:
  void hoist_from(Value loop) {
    const auto available = [&](Value operand) { return hoisted_[operand] || old.is_invariant(operand, loop); };
    old.walk(old.region(loop), [&](Value value) {
      const OpInfo& op = info(old[value].op);
      if (hoisted_[value] || op.effect != Effect::Pure || !std::ranges::all_of(old.operands(value), available)) return;
      if (old[loop].op == Op::For && op.cycles > kMaxCyclesBeforeInnerLoop) return;
      hoisted_[value] = true;
      copy(value);
    });
  }

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (op == Op::Parallel || (op == Op::For && value - old.region(value).params[0] <= kMaxNodes)) hoist_from(value);
    if (!hoisted_[value]) copy(value);
  }

  std::vector<bool> hoisted_;
};

}  // namespace

void hoist_invariants(Function& function) { InvariantHoisting(function).run(); }

}  // namespace qd::ir

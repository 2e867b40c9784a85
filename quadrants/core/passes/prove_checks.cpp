#include <algorithm>

#include "quadrants/core/analysis/ranges.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class CheckProver : public Rewriter {
 public:
  explicit CheckProver(Function& function) : Rewriter(function), ranges_(old) {}

 private:
  // Whether value + slack < extent, in exact arithmetic.
  bool below(Value value, int64_t slack, Value extent, int budget = 8) const {
    if (value == extent) return slack < 0;
    if (ranges_[value].high + slack < ranges_[extent].low) return true;
    if (budget == 0) return false;
    const auto holds = [&](Value other, int64_t more) { return below(other, slack + more, extent, budget - 1); };
    if (const auto bounds = old.counter_bounds(value); !bounds.empty()) return holds(bounds[1], -1);
    const auto operands = old.operands(value);
    switch (old[value].op) {
      case Op::Add:
        return ranges_.unwrapped(value).fits() && holds(operands[0], ranges_[operands[1]].high);
      case Op::Min:
        return holds(operands[0], 0) || holds(operands[1], 0);
      case Op::Max:
        return holds(operands[0], 0) && holds(operands[1], 0);
      default:
        return false;
    }
  }

  void rewrite(Value value) override {
    if (old[value].op == Op::CheckIndex) {
      const Value index = old.operand(value, 0);
      if (old.type_of(index) == Type::I32 && ranges_[index].low >= 0 && below(index, 0, old.operand(value, 1))) return;
    }
    copy(value);
  }

  Ranges ranges_;
};

}  // namespace

void prove_checks(Function& function) { CheckProver(function).run(); }

}  // namespace qd::ir

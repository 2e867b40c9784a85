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

  // A remainder without a division, if `x` is at most one period out of range and on a known side.
  Value wrapped(Value x, Value period) {
    const int64_t reach = std::max<int64_t>(ranges_[period].low, 1);
    const int64_t low = ranges_[x].low;
    const bool is_below = below(x, 0, period);
    if (low >= 0 && is_below) return mapped(x);
    const Value index = mapped(x);
    if (low >= -reach && is_below)
      return b.select(b.binary_constant(Op::Lt, index, 0), b.binary(Op::Add, index, mapped(period)), index);
    if (low >= 0 && below(x, -reach, period))
      return b.select(b.binary(Op::Lt, index, mapped(period)), index, b.binary(Op::Sub, index, mapped(period)));
    return kNoValue;
  }

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if ((op == Op::CheckIndex || op == Op::Mod) && old.type_of(old.operand(value, 0)) == Type::I32) {
      const Value x = old.operand(value, 0);
      const Value bound = old.operand(value, 1);
      if (op == Op::CheckIndex && ranges_[x].low >= 0 && below(x, 0, bound)) return;
      if (const Value remainder = op == Op::Mod ? wrapped(x, bound) : kNoValue) return map(value, remainder);
    }
    copy(value);
  }

  Ranges ranges_;
};

}  // namespace

void prove_checks(Function& function) { CheckProver(function).run(); }

}  // namespace qd::ir

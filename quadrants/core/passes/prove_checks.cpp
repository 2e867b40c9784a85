#include <algorithm>
#include <limits>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// The values that an i32 can take.
struct Range {
  int64_t low = std::numeric_limits<int32_t>::min();
  int64_t high = std::numeric_limits<int32_t>::max();

  bool fits() const { return low >= Range{}.low && high <= Range{}.high; }
};

class CheckProver : public Rewriter {
 public:
  explicit CheckProver(Function& function) : Rewriter(function) {
    // Operands and loop bounds come before their users, so one sweep in node order is enough.
    for (Value value = 0; value < old.nodes.size(); ++value) {
      if (old[value].op == Op::BlockDim) threads_ = {0, *old.integer(old.operand(value, 0)) - 1};
      if (old[value].op == Op::Parallel) threads_ = {};
      const Range range = old.type_of(value) == Type::I32 ? unwrapped_range(value) : Range{};
      ranges_.push_back(range.fits() ? range : Range{});
    }
  }

 private:
  Range range(Value value) const {
    // A leaf may have been made after its user's loop parameter.
    return value < ranges_.size() ? ranges_[value] : unwrapped_range(value);
  }

  Range unwrapped_range(Value value) const {
    const Op op = old[value].op;
    if (const auto constant = old.integer(value)) return {*constant, *constant};
    if (op == Op::Extent) return {.low = 0};
    if (op == Op::ThreadIndex) return threads_;
    if (const auto bounds = old.counter_bounds(value); !bounds.empty()) {
      return {range(bounds[0]).low, std::max(range(bounds[0]).low, range(bounds[1]).high - 1)};
    }
    if (info(op).effect != Effect::Pure) return {};
    const auto operands = old.operands(value);
    if (op == Op::Cast) {
      const Type from = old.type_of(operands[0]);
      return bits_of(from) < 32 && is_integer(from)
                 ? Range{Number::lowest(from).as_int(), Number::highest(from).as_int()}
                 : Range{};
    }
    const Range x = range(operands[op == Op::Select ? 1 : 0]);
    const Range y = range(operands.back());
    switch (op) {
      case Op::Add:
        return {x.low + y.low, x.high + y.high};
      case Op::Sub:
        return {x.low - y.high, x.high - y.low};
      case Op::Mul:
        return x.low >= 0 && y.low >= 0 ? Range{x.low * y.low, x.high * y.high} : Range{};
      case Op::Min:
        return {std::min(x.low, y.low), std::min(x.high, y.high)};
      case Op::Max:
        return {std::max(x.low, y.low), std::max(x.high, y.high)};
      case Op::Select:
        return {std::min(x.low, y.low), std::max(x.high, y.high)};
      case Op::Mod:
        return y.low > 0 ? Range{0, y.high - 1} : Range{};
      case Op::And:
        return y.low >= 0 ? Range{0, y.high} : Range{};
      case Op::FloorDiv:
        return x.low >= 0 && y.low > 0 ? Range{0, x.high / y.low} : Range{};
      case Op::Shr:
        return x.low >= 0 && y.low >= 0 ? Range{0, x.high >> std::min<int64_t>(y.low, 31)} : Range{};
      default:
        return {};
    }
  }

  // Whether value + slack < extent, in exact arithmetic.
  bool below(Value value, int64_t slack, Value extent, int budget = 8) const {
    if (value == extent) return slack < 0;
    if (range(value).high + slack < range(extent).low) return true;
    if (budget == 0) return false;
    const auto holds = [&](Value other, int64_t more) { return below(other, slack + more, extent, budget - 1); };
    if (const auto bounds = old.counter_bounds(value); !bounds.empty()) return holds(bounds[1], -1);
    const auto operands = old.operands(value);
    switch (old[value].op) {
      case Op::Add:
        return unwrapped_range(value).fits() && holds(operands[0], range(operands[1]).high);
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
      if (old.type_of(index) == Type::I32 && range(index).low >= 0 && below(index, 0, old.operand(value, 1))) return;
    }
    copy(value);
  }

  std::vector<Range> ranges_;
  Range threads_;  // of the parallel loop that the sweep is in
};

}  // namespace

void prove_checks(Function& function) { CheckProver(function).run(); }

}  // namespace qd::ir

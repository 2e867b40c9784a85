#include "quadrants/core/analysis/ranges.h"

#include <algorithm>
#include <cmath>

namespace qd::ir {
namespace {

// Of a float that is cast to i32, from the constants that clamp it. A NaN gives 0.
Range truncated(const Function& f, Value value, int budget = 4) {
  if (const auto constant = f.constant(value)) {
    const int64_t whole = constant->cast(Type::I32).as_int();
    // Min and Max skip a NaN, so it bounds nothing.
    return !std::isnan(constant->as_real()) ? Range{std::min<int64_t>(whole, 0), std::max<int64_t>(whole, 0)} : Range{};
  }
  const Op op = f[value].op;
  if (budget == 0 || op < Op::Min || op > Op::Maximum) return {};
  const Range x = truncated(f, f.operand(value, 0), budget - 1);
  const Range y = truncated(f, f.operand(value, 1), budget - 1);
  Range either{std::min(x.low, y.low), std::max(x.high, y.high)};
  if (!f.constant(f.operand(value, 1))) return either;
  // Min and Max give the constant in place of a NaN, so the other bound is never better than the constant's.
  if (op == Op::Min || op == Op::Minimum) either.high = y.high;
  if (op == Op::Max || op == Op::Maximum) either.low = y.low;
  return either;
}

}  // namespace

Ranges::Ranges(const Function& function) : f_(function) {
  // Operands and loop bounds come before their users, so one sweep in node order is enough.
  for (Value value = 0; value < f_.nodes.size(); ++value) {
    if (f_[value].op == Op::BlockDim) threads_ = {0, *f_.integer(f_.operand(value, 0)) - 1};
    if (f_[value].op == Op::Parallel) threads_ = {};
    const Range range = f_.type_of(value) == Type::I32 ? unwrapped(value) : Range{};
    ranges_.push_back(range.fits() ? range : Range{});
  }
}

int64_t Ranges::most_trips(Value loop) const {
  if (f_[loop].op != Op::For) return INT64_MAX;
  return std::max<int64_t>((*this)[f_.operand(loop, 1)].high - (*this)[f_.operand(loop, 0)].low, 0);
}

Range Ranges::unwrapped(Value value) const {
  const Op op = f_[value].op;
  if (const auto constant = f_.integer(value)) return {*constant, *constant};
  if (op == Op::Extent) return {.low = 0};
  if (op == Op::ThreadIndex) return threads_;
  if (const auto bounds = f_.counter_bounds(value); !bounds.empty()) {
    return {(*this)[bounds[0]].low, std::max((*this)[bounds[0]].low, (*this)[bounds[1]].high - 1)};
  }
  if (op == Op::Result && f_[f_.owner(value)].op == Op::If) {
    const auto of_arm = [&](size_t arm) { return (*this)[f_.region(f_.owner(value), arm).yields[f_.position(value)]]; };
    return {std::min(of_arm(0).low, of_arm(1).low), std::max(of_arm(0).high, of_arm(1).high)};
  }
  if (info(op).effect != Effect::Pure) return {};
  const auto operands = f_.operands(value);
  if (op == Op::Cast) {
    const Type from = f_.type_of(operands[0]);
    if (is_float(from)) return truncated(f_, operands[0]);
    return bits_of(from) < 32 && is_integer(from) ? Range{Number::lowest(from).as_int(), Number::highest(from).as_int()}
                                                  : Range{};
  }
  const Range x = (*this)[operands[op == Op::Select ? 1 : 0]];
  const Range y = (*this)[operands.back()];
  switch (op) {
    case Op::Add:
      return {x.low + y.low, x.high + y.high};
    case Op::Sub:
      return {x.low - y.high, x.high - y.low};
    case Op::Mul: {
      const auto [low, high] = std::minmax({x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high});
      return {low, high};
    }
    case Op::Neg:
      return {-x.high, -x.low};
    case Op::Abs:
      return {0, std::max(-x.low, x.high)};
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

}  // namespace qd::ir

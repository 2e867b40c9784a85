#include "quadrants/core/frontend/operators.h"

#include <algorithm>
#include <cmath>

#include "quadrants/core/float_format.h"

namespace qd::frontend {
namespace {

using ir::Op;
using ir::Value;
using Operands = std::span<const Scalar>;

[[noreturn]] void refuse(const Operator& op, Type type) {
  fail(CompileError::Kind::Type, "'{}' takes {} operands, not {}", op.name, is_float(type) ? "integer" : "float",
       name_of(type));
}

// Counting with truth values, as in (x > 0) - (x < 0), must not wrap at one bit.
Type counting_type(const Context& c, Type type) { return type == Type::U1 ? c.options.default_ip : type; }

Type float_type(const Context& c, Operands operands) {
  Type type = Type::Void;
  for (const Scalar& operand : operands)
    type = promote(type, is_float(operand.type) ? operand.type : c.options.default_fp);
  return type;
}

Value apply_as(Context& c, const Operator& op, Operands operands, Type type) {
  if (!accepts(op.op, type)) refuse(op, type);
  const Value first = c.convert(operands[0], type);
  return operands.size() == 1 ? c.b.unary(op.op, first) : c.b.binary(op.op, first, c.convert(operands[1], type));
}

Value promoted(Context& c, const Operator& op, Operands operands) {
  return apply_as(c, op, operands, common_type(operands));
}

Value arithmetic(Context& c, const Operator& op, Operands operands) {
  return apply_as(c, op, operands, counting_type(c, common_type(operands)));
}

Value floating(Context& c, const Operator& op, Operands operands) {
  return apply_as(c, op, operands, float_type(c, operands));
}

Value angle(Context& c, const Operator& op, Operands operands) {
  return apply_as(c, op, operands, computing_type(common_type(operands)));
}

// For what takes several ops, so that a narrow float is rounded only once.
Value widened(ir::Builder& b, Value value) { return b.cast(value, computing_type(b.type_of(value))); }

Value bit_count(Context& c, const Operator& op, Operands operands) {
  return c.b.cast(arithmetic(c, op, operands), Type::I32);
}

Value first_set_bit(Context& c, const Operator& op, Operands operands) {
  const Value position = c.b.binary_constant(Op::Add, bit_count(c, op, operands), 1);
  return c.b.select(c.convert(operands[0], Type::U1), position, c.b.constant(Type::I32, 0));
}

Value propagating_extreme(Context& c, const Operator& op, Operands operands) {
  if (is_float(common_type(operands))) return promoted(c, op, operands);
  return promoted(c, operator_named(op.op == Op::Minimum ? "min" : "max"), operands);
}

Value logical(Context& c, const Operator& op, Operands operands) {
  const Type type = common_type(operands);
  if (is_float(type)) refuse(op, type);
  const Value truth = c.convert(operands[0], Type::U1);
  if (op.op == Op::Not) return c.b.unary(Op::Not, truth);
  const bool is_and = op.op == Op::And;
  return c.b.select(truth, c.convert(operands[is_and], type), c.convert(operands[!is_and], type));
}

Value select(Context& c, const Operator& /*op*/, Operands operands) {
  const Type type = common_type(operands.subspan(1));
  const Value condition = c.truth(operands[0], "the condition");
  return c.b.select(condition, c.convert(operands[1], type), c.convert(operands[2], type));
}

// Signed and unsigned operands compare by value.
Value compare(Context& c, const Operator& op, Operands operands) {
  std::array<Scalar, 2> sides{operands[0], operands[1]};
  for (Scalar& side : sides) {
    if (side.is_oversized() && !side.literal.fits(common_type(operands))) side.type = side.literal.type;
  }
  const Type type = common_type(sides);
  Value result = apply_as(c, op, sides, type);
  for (size_t side = 0; side < 2 && is_unsigned(type); ++side) {
    if (!is_signed(sides[side].type) || sides[side].is_oversized()) continue;
    const bool if_negative = op.op == Op::Ne || (op.op != Op::Eq && side == 0);
    result = c.b.select(c.b.binary_constant(Op::Lt, c.value_of(sides[side]), 0), c.b.boolean(if_negative), result);
  }
  return result;
}

Value compare_swapped(Context& c, const Operator& op, Operands operands) {
  return compare(c, op, std::array{operands[1], operands[0]});
}

Value shift(Context& c, const Operator& op, Operands operands) {
  for (const Scalar& operand : operands) {
    if (is_float(operand.type)) refuse(op, operand.type);
  }
  const Type type = counting_type(c, operands[0].is_oversized() ? common_type(operands) : operands[0].type);
  Value count = c.value_of(operands[1]);
  if (bits_of(operands[1].type) > bits_of(type)) {
    count = c.b.binary_constant(Op::Min, c.b.cast(count, make_type(TypeKind::Unsigned, bits_of(operands[1].type))), 64);
  }
  const Type working = op.name == "bit_shr" ? make_type(TypeKind::Unsigned, bits_of(type)) : type;
  const Value shifted = c.b.binary(op.op, c.b.cast(c.convert(operands[0], type), working), c.b.cast(count, working));
  return c.b.cast(shifted, type);
}

// Python's and NumPy's float divmod, which starts from the exact remainder.
Value float_divmod(ir::Builder& b, Op op, Value x, Value y) {
  const Type type = b.type_of(x);
  const Value zero = b.constant(type, 0);
  const Value rest = b.binary(Op::Rem, x, y);
  const Value exact = b.binary(Op::Eq, rest, zero);
  const Value opposite = b.binary(Op::Xor, b.binary(Op::Lt, y, zero), b.binary(Op::Lt, rest, zero));
  if (op == Op::Mod) {
    return b.select(exact, b.binary(Op::CopySign, zero, y), b.select(opposite, b.binary(Op::Add, rest, y), rest));
  }
  Value whole = b.binary(Op::Div, b.binary(Op::Sub, x, rest), y);
  whole = b.select(b.binary(Op::And, opposite, b.unary(Op::Not, exact)), b.binary_constant(Op::Sub, whole, 1), whole);
  const Value below = b.unary(Op::Floor, whole);
  const Value rounds_up = b.binary(Op::Lt, b.constant(Number::real(type, 0.5)), b.binary(Op::Sub, whole, below));
  const Value nearest = b.select(rounds_up, b.binary_constant(Op::Add, below, 1), below);
  const Value plain = b.binary(Op::Div, x, y);
  const Value result = b.select(b.binary(Op::Eq, whole, zero), b.binary(Op::CopySign, zero, plain), nearest);
  return b.select(b.binary(Op::Eq, y, zero), plain, result);
}

Value divide(Context& c, const Operator& op, Operands operands) {
  const Type type = counting_type(c, common_type(operands));
  const Value x = c.convert(operands[0], type);
  const Value y = c.convert(operands[1], type);
  if (is_integer(type)) {
    c.check(SiteKind::Division, c.b.binary_constant(Op::Ne, y, 0), "integer division or modulo by zero");
  } else if (op.op != Op::Rem) {
    if (op.op == Op::Quot) return c.b.binary(Op::Div, x, y);
    const Value dividend = widened(c.b, x);
    return c.b.cast(float_divmod(c.b, op.op, dividend, widened(c.b, y)), type);
  }
  return c.b.binary(op.op, x, y);
}

Value fixed_power(ir::Builder& b, Value base, uint64_t exponent) {
  Value result = b.constant(b.type_of(base), 1);
  for (; exponent != 0; exponent >>= 1) {
    if (exponent & 1) result = b.binary(Op::Mul, result, base);
    if (exponent > 1) base = b.binary(Op::Mul, base, base);
  }
  return result;
}

Value integer_power(Context& c, Value base, Value exponent) {
  ir::Builder& b = c.b;
  const Type type = b.type_of(base);
  if (is_signed(b.type_of(exponent))) {
    if (b.function().integer(exponent).value_or(0) < 0) {
      fail(CompileError::Kind::Other, "an integer cannot be raised to a negative power; make the base a float");
    }
    c.check(SiteKind::Assertion, b.binary(Op::Le, b.constant(b.type_of(exponent), 0), exponent),
            "an integer cannot be raised to a negative power");
  }
  if (const auto fixed = b.function().constant(exponent)) return fixed_power(b, base, fixed->bits);
  const Type bits_type = make_type(TypeKind::Unsigned, std::max(32, bits_of(b.type_of(exponent))));
  const std::array initial{b.constant(type, 1), base, b.cast(exponent, bits_type)};
  const ir::Values carried = b.open_region(std::array{type, type, bits_type});
  const Value odd = b.cast(b.binary_constant(Op::And, carried[2], 1), Type::U1);
  const Value rest = b.binary_constant(Op::Shr, carried[2], 1);
  ir::Values yields{b.cast(rest, Type::U1), b.select(odd, b.binary(Op::Mul, carried[0], carried[1]), carried[0]),
                    b.binary(Op::Mul, carried[1], carried[1]), rest};
  return b.make_control(Op::Loop, initial, b.close_region(std::move(yields)))[0];
}

// Converting a large exponent rounds it. The result is in range only for a base so near 1 that a linear term makes up
// for that.
Value power_of_magnitude(ir::Builder& b, Value size, Value exponent) {
  const Type type = b.type_of(size);
  const Value rounded = b.cast(exponent, type);
  const Value result = b.binary(Op::Pow, size, rounded);
  if (bits_of(b.type_of(exponent)) <= precision_of(type)) return result;
  const Value high = b.binary(Op::Sub, b.cast(b.binary_constant(Op::And, exponent, ~0xFFFF), type), rounded);
  const Value lost = b.binary(Op::Add, high, b.cast(b.binary_constant(Op::And, exponent, 0xFFFF), type));
  if (b.function().constant(lost) == Number::of(type, 0)) return result;
  const Value term = b.binary(Op::Mul, lost, b.binary_constant(Op::Sub, size, 1));
  const Value is_small = b.binary_constant(Op::Lt, b.unary(Op::Abs, term), 1);
  const Value in_range = b.binary(Op::And, is_small, b.binary(Op::Lt, result, b.constant(Number::highest(type))));
  return b.select(in_range, b.binary(Op::Add, result, b.binary(Op::Mul, result, term)), result);
}

Value float_power(ir::Builder& b, Value base, Value exponent) {
  const Type type = b.type_of(base);
  const bool integral = is_integer(b.type_of(exponent));
  if (const auto constant = b.function().constant(exponent)) {
    const double power = constant->cast(Type::F64).as_real();
    // A float exponent promises pow's accuracy, which only a few multiplications keep.
    if (power == std::trunc(power) && (integral ? std::fabs(power) <= 32 : -1 <= power && power <= 3)) {
      const Value positive = fixed_power(b, base, static_cast<uint64_t>(std::fabs(power)));
      return power < 0 ? b.binary(Op::Div, b.constant(type, 1), positive) : positive;
    }
    if (power == 0.5) {
      const Value is_lowest = b.binary(Op::Eq, base, b.constant(Number::lowest(type)));
      return b.unary(Op::Abs, b.select(is_lowest, base, b.unary(Op::Sqrt, base)));
    }
  }
  if (!integral) return b.binary(Op::Pow, base, exponent);
  // Unlike Abs, this has a slope at zero, which the first power needs.
  const Value magnitude = power_of_magnitude(b, b.binary_constant(Op::CopySign, base, 1), exponent);
  const Value odd = b.cast(b.binary_constant(Op::And, exponent, 1), Type::U1);
  return b.select(odd, b.binary(Op::CopySign, magnitude, base), magnitude);
}

Value power(Context& c, const Operator& /*op*/, Operands operands) {
  const bool integral = is_integer(operands[1].type);
  const Type type = integral ? counting_type(c, operands[0].type) : common_type(operands);
  const Value base = c.convert(operands[0], type);
  const Value exponent = c.convert(operands[1], integral ? operands[1].type : type);
  if (is_integer(type)) return integer_power(c, base, exponent);
  const Value wide = widened(c.b, base);
  return c.b.cast(float_power(c.b, wide, widened(c.b, exponent)), type);
}

std::vector<Operator> all_operators() {
  std::vector<Operator> operators{
      {"neg", 1, Op::Neg, arithmetic},
      {"add", 2, Op::Add, arithmetic},
      {"sub", 2, Op::Sub, arithmetic},
      {"mul", 2, Op::Mul, arithmetic},
      {"div", 2, Op::Div, floating},
      {"floor_div", 2, Op::FloorDiv, divide},
      {"mod", 2, Op::Mod, divide},
      {"quot", 2, Op::Quot, divide},
      {"rem", 2, Op::Rem, divide},
      {"pow", 2, Op::Pow, power},
      {"shl", 2, Op::Shl, shift},
      {"shr", 2, Op::Shr, shift},
      {"bit_shr", 2, Op::Shr, shift},
      {"eq", 2, Op::Eq, compare},
      {"ne", 2, Op::Ne, compare},
      {"lt", 2, Op::Lt, compare},
      {"le", 2, Op::Le, compare},
      {"gt", 2, Op::Lt, compare_swapped},
      {"ge", 2, Op::Le, compare_swapped},
      {"logical_not", 1, Op::Not, logical},
      {"logical_and", 2, Op::And, logical},
      {"logical_or", 2, Op::Or, logical},
      {"select", 3, Op::Select, select},
      {"minimum", 2, Op::Minimum, propagating_extreme},
      {"maximum", 2, Op::Maximum, propagating_extreme},
      {"sqrt", 1, Op::Sqrt, floating},
      {"rsqrt", 1, Op::Rsqrt, floating},
      {"exp", 1, Op::Exp, floating},
      {"log", 1, Op::Log, floating},
      {"log2", 1, Op::Log2, floating},
      {"atan2", 2, Op::Atan2, angle},
      {"popcnt", 1, Op::Popcnt, bit_count},
      {"clz", 1, Op::Clz, bit_count},
      {"ffs", 1, Op::Ctz, first_set_bit},
  };
  for (const ir::OpInfo& row : ir::op_table()) {
    if (row.rule == ir::TypeRule::Special || std::ranges::count(operators, row.name, &Operator::name) != 0) continue;
    operators.push_back({row.name, row.arity, static_cast<Op>(&row - ir::op_table().data()), promoted});
  }
  return operators;
}

}  // namespace

std::span<const Operator> operators() {
  static const std::vector<Operator> table = all_operators();
  return table;
}

const Operator& operator_named(std::string_view name) {
  const auto found = std::ranges::find(operators(), name, &Operator::name);
  if (found == operators().end()) fail(CompileError::Kind::Other, "there is no operator '{}'", name);
  return *found;
}

}  // namespace qd::frontend

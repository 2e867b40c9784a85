#include "quadrants/core/ir/simplify.h"

#include <cmath>

namespace qd::ir {
namespace {

bool is_commutative(Op op) {
  switch (op) {
    case Op::Add:
    case Op::Mul:
    case Op::Min:
    case Op::Max:
    case Op::Minimum:
    case Op::Maximum:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Eq:
    case Op::Ne:
      return true;
    default:
      return false;
  }
}

// Leaves are made on demand, so their numbers say nothing.
std::pair<bool, uint64_t> rank_of(const Function& f, Value value) {
  const bool is_leaf = info(f[value].op).effect == Effect::Leaf;
  return {is_leaf, is_leaf ? f[value].imm : value};
}

Value simplify_cast(Builder& b, Type type, Value a) {
  const Function& f = b.function();
  const Type from = f.type_of(a);
  if (from == type) return a;
  if (const auto number = f.constant(a)) return b.constant(number->cast(type));
  if (type == Type::U1) return b.binary_constant(Op::Ne, b.cast(a, computing_type(from)), 0);
  // A round trip changes a narrow float's NaNs, and may change its value if the other type is as narrow.
  if (f[a].op == Op::Cast && f.type_of(f.operand(a, 0)) == type && is_float(from) == is_float(type) &&
      bits_of(from) >= bits_of(type) && !is_narrow_float(type)) {
    return f.operand(a, 0);
  }
  return kNoValue;
}

Value simplify_select(Builder& b, Value condition, Value yes, Value no) {
  const Function& f = b.function();
  if (const auto known = f.integer(condition)) return *known ? yes : no;
  if (yes == no || f[no].op == Op::Undef) return yes;
  if (f[yes].op == Op::Undef) return no;
  if (f[condition].op == Op::Not) return b.select(f.operand(condition, 0), no, yes);
  if (f.type_of(yes) != Type::U1) return kNoValue;
  if (const auto known = f.integer(yes)) {
    return *known ? b.binary(Op::Or, condition, no) : b.binary(Op::And, b.unary(Op::Not, condition), no);
  }
  if (const auto known = f.integer(no)) {
    return *known ? b.binary(Op::Or, b.unary(Op::Not, condition), yes) : b.binary(Op::And, condition, yes);
  }
  return kNoValue;
}

Value simplify_with_float(Builder& b, Op op, Value a, Number k) {
  const double value = k.as_real();
  if ((op == Op::Mul || op == Op::Div) && value == 1) return a;
  if (op == Op::Mul && value == -1) return b.unary(Op::Neg, a);
  if (value == 0 && op == (std::signbit(value) ? Op::Add : Op::Sub)) return a;
  // The reciprocal of a power of two is exact, if it is in range.
  int exponent = 0;
  if (op == Op::Div && std::fabs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 100) {
    const Number reciprocal = Number::real(k.type, 1 / value);
    if (reciprocal.as_real() == 1 / value) return b.binary(Op::Mul, a, b.constant(reciprocal));
  }
  return kNoValue;
}

Value simplify_with_integer(Builder& b, Op op, Value a, Number k) {
  const Function& f = b.function();
  const bool zero = k.bits == 0;
  const bool ones = k == Number::of(k.type, -1);
  const bool power_of_two = k.as_int() > 0 && std::has_single_bit(k.bits);
  switch (op) {
    case Op::Add:
      if (f[a].op == Op::Add) {
        if (const auto inner = f.constant(f.operand(a, 1))) {
          return b.binary(Op::Add, f.operand(a, 0), b.constant(fold(Op::Add, *inner, k)));
        }
      }
      return zero ? a : kNoValue;
    case Op::Sub:
      return b.binary(Op::Add, a, b.constant(fold(Op::Neg, k, k)));
    case Op::Mul:
      return zero ? b.constant(k) : k.bits == 1 ? a : kNoValue;
    case Op::And:
      return zero ? b.constant(k) : ones ? a : kNoValue;
    case Op::Or:
      return zero ? a : ones ? b.constant(k) : kNoValue;
    case Op::Xor:
    case Op::Shl:
    case Op::Shr:
      return zero ? a : kNoValue;
    case Op::FloorDiv:
      return power_of_two ? b.binary_constant(Op::Shr, a, std::countr_zero(k.bits)) : kNoValue;
    case Op::Mod:
      return power_of_two ? b.binary_constant(Op::And, a, k.as_int() - 1) : kNoValue;
    case Op::Eq:
    case Op::Ne: {
      const Value truth = f[a].op == Op::Cast ? f.operand(a, 0) : a;
      if (f.type_of(truth) != Type::U1 || k.bits > 1) return kNoValue;
      return (op == Op::Ne) == zero ? truth : b.unary(Op::Not, truth);
    }
    default:
      return kNoValue;
  }
}

Value simplify_binary(Builder& b, Op op, Value left, Value right) {
  const Function& f = b.function();
  const Type type = f.type_of(left);
  const auto first = f.constant(left);
  const auto second = f.constant(right);
  if (first && second) return b.constant(fold(op, *first, *second));
  if (first && is_commutative(op)) return b.binary(op, right, left);
  if (second) return (is_float(type) ? simplify_with_float : simplify_with_integer)(b, op, left, *second);
  // One order for products makes `x * y - y * x` exactly zero, with or without fusing.
  if (op == Op::Mul && rank_of(f, left) > rank_of(f, right)) return b.binary(op, right, left);
  if (is_float(type)) return kNoValue;
  if (left == right) {
    if (op == Op::And || op == Op::Or || op == Op::Min || op == Op::Max) return left;
    if (op == Op::Sub || op == Op::Xor) return b.constant(type, 0);
    if (info(op).rule == TypeRule::Compare) return b.boolean(op == Op::Eq || op == Op::Le);
  }
  if ((op == Op::And || op == Op::Or) && are_complements(f, left, right)) {
    return b.constant(type, op == Op::And ? 0 : -1);
  }
  return kNoValue;
}

}  // namespace

bool are_complements(const Function& function, Value a, Value b) {
  return (function[a].op == Op::Not && function.operand(a, 0) == b) ||
         (function[b].op == Op::Not && function.operand(b, 0) == a);
}

Value simplify(Builder& builder, Op op, Type type, std::span<const Value> operands) {
  const Function& f = builder.function();
  const Value a = operands[0];
  if (op == Op::Select) return simplify_select(builder, a, operands[1], operands[2]);
  if (op == Op::Cast) return simplify_cast(builder, type, a);
  if (operands.size() == 2) return simplify_binary(builder, op, a, operands[1]);
  const auto number = f.constant(a);
  if (op == Op::BitCast) {
    if (type == f.type_of(a) || (is_integer(type) && is_integer(f.type_of(a)))) return builder.cast(a, type);
    if (!number) return kNoValue;
    // Holding a NaN as a double may change its bits.
    const Number result = Number::from_word(type, number->word());
    return is_float(type) && std::isnan(result.as_real()) ? kNoValue : builder.constant(result);
  }
  if (number) return builder.constant(fold(op, *number, *number));
  if ((op == Op::Not || op == Op::Neg) && f[a].op == op) return f.operand(a, 0);
  if (op == Op::Abs && is_unsigned(type)) return a;
  return kNoValue;
}

}  // namespace qd::ir

// What each op means, in plain C++ that shares nothing with the op table's folds.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <stdexcept>
#include <vector>

#include "quadrants/core/ir/ops.h"

namespace qd::test {

// Holds every value of every integer type, so arithmetic is exact until it is wrapped.
using Wide = __int128;

inline constexpr std::array kIntegerTypes{Type::I8, Type::I16, Type::I32, Type::I64,
                                          Type::U8, Type::U16, Type::U32, Type::U64};

// The ops with a plain type rule that take `type`.
inline std::vector<ir::Op> ops_on(Type type) {
  std::vector<ir::Op> ops;
  for (size_t row = 0; row < ir::op_table().size(); ++row) {
    if (ir::accepts(static_cast<ir::Op>(row), type)) ops.push_back(static_cast<ir::Op>(row));
  }
  return ops;
}

inline Wide wrap(Type type, Wide value) {
  return visit_storage(type, [&]<class T>(T) { return static_cast<Wide>(static_cast<T>(value)); });
}

inline std::vector<Wide> integer_edges(Type type) {
  const int bits = bits_of(type);
  const Wide half = Wide{1} << (bits - 1);
  std::vector<Wide> edges{0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, 100, half / 2, half - 1, half, half + 1};
  for (Wide& edge : edges) edge = wrap(type, edge);
  return edges;
}

template <class T>
std::vector<T> real_edges() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> edges{Limits::quiet_NaN()};
  for (const T size : std::initializer_list<T>{0, 0.1, 0.5, 1, 2.5, 3, 8388609, Limits::denorm_min(), Limits::max(),
                                               Limits::infinity()}) {
    edges.insert(edges.end(), {size, -size});
  }
  return edges;
}

// Before wrapping. Empty where the result is unspecified.
inline std::optional<Wide> exact_integer(ir::Op op, int bits, Wide a, Wide b) {
  using enum ir::Op;
  if (b == 0 && (op == Quot || op == Rem || op == FloorDiv || op == Mod)) return std::nullopt;
  const Wide shift = b < 0 || b > bits ? bits : b;
  const auto product = [](Wide x, Wide y) { return static_cast<uint64_t>(x) * static_cast<uint64_t>(y); };
  int count = 0;
  switch (op) {
    case Neg:
      return -a;
    case Abs:
      return a < 0 ? -a : a;
    case Not:
      return -a - 1;
    case Popcnt:
      for (int bit = 0; bit < bits; ++bit) count += a >> bit & 1;
      return count;
    case Clz:
    case Ctz:
      while (count < bits && (a >> (op == Ctz ? count : bits - 1 - count) & 1) == 0) ++count;
      return count;
    case Add:
      return a + b;
    case Sub:
      return a - b;
    case Mul:
      return product(a, b);
    case Quot:
      return a / b;
    case Rem:
      return a % b;
    case FloorDiv:
      return (a - (a % b + b) % b) / b;
    case Mod:
      return (a % b + b) % b;
    case Min:
      return std::min(a, b);
    case Max:
      return std::max(a, b);
    case And:
      return a & b;
    case Or:
      return a | b;
    case Xor:
      return a ^ b;
    case Shl:
      return product(a, Wide{1} << shift);
    case Shr:
      return a >> shift;
    case Eq:
      return a == b;
    case Ne:
      return a != b;
    case Lt:
      return a < b;
    case Le:
      return a <= b;
    default:
      throw std::logic_error("the oracle lacks this op");
  }
}

template <class T>
T exact_real(ir::Op op, T a, T b) {
  using enum ir::Op;
  const T nan = std::numeric_limits<T>::quiet_NaN();
  const std::pair<ir::Op, T> results[] = {
      {Neg, -a},
      {Abs, std::abs(a)},
      {Sqrt, std::sqrt(a)},
      {Rsqrt, 1 / std::sqrt(a)},
      {Floor, std::floor(a)},
      {Ceil, std::ceil(a)},
      {Round, std::round(a)},
      {Sin, std::sin(a)},
      {Cos, std::cos(a)},
      {Tan, std::tan(a)},
      {Asin, std::asin(a)},
      {Acos, std::acos(a)},
      {Tanh, std::tanh(a)},
      {Exp, std::exp(a)},
      {Log, std::log(a)},
      {Log2, std::log2(a)},
      {Add, a + b},
      {Sub, a - b},
      {Mul, a * b},
      {Div, a / b},
      {Rem, std::fmod(a, b)},
      {Min, std::fmin(a, b)},
      {Max, std::fmax(a, b)},
      {Minimum, std::isunordered(a, b) ? nan : std::min(a, b)},
      {Maximum, std::isunordered(a, b) ? nan : std::max(a, b)},
      {Pow, std::pow(a, b)},
      {Atan2, std::atan2(a, b)},
      {CopySign, std::copysign(a, b)},
      {Attach, a},
      {Twin, a},
      {Eq, a == b},
      {Ne, a != b},
      {Lt, a < b},
      {Le, a <= b},
  };
  for (const auto& [known, result] : results) {
    if (known == op) return result;
  }
  throw std::logic_error("the oracle lacks this op");
}

// The ops that a math library approximates.
inline constexpr std::array kMathOps{ir::Op::Sin, ir::Op::Cos, ir::Op::Tan,  ir::Op::Asin, ir::Op::Acos, ir::Op::Tanh,
                                     ir::Op::Exp, ir::Op::Log, ir::Op::Log2, ir::Op::Pow,  ir::Op::Atan2};

// Math ops get a few units in the last place, and min and max may pick either zero. All else is exact.
template <class T>
bool agrees(ir::Op op, T actual, T expected) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(expected)) return std::isnan(actual);
  if (op >= ir::Op::Min && op <= ir::Op::Maximum) return actual == expected;
  if ((op == ir::Op::Rsqrt || std::ranges::count(kMathOps, op) != 0) && std::isfinite(expected)) {
    return std::abs(actual - expected) <= 5 * std::max(Limits::epsilon() * std::abs(expected), Limits::denorm_min());
  }
  return actual == expected && std::signbit(actual) == std::signbit(expected);
}

}  // namespace qd::test

#include "quadrants/core/types.h"

#include <cmath>
#include <limits>

namespace qd {
namespace {

// Rounds to odd, after which rounding to a narrower float gives what rounding the integer itself would.
double sticky_double(Number whole) {
  const bool negative = is_signed(whole.type) && whole.as_int() < 0;
  uint64_t magnitude = negative ? 0 - whole.bits : whole.bits;
  constexpr uint64_t kExcess = 0x7FF;
  if (magnitude >> 53 != 0) magnitude = (magnitude | ((magnitude & kExcess) + kExcess)) & ~kExcess;
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

}  // namespace

Number Number::lowest(Type type) {
  if (is_float(type)) return real(type, -std::numeric_limits<double>::infinity());
  return integer(type, is_signed(type) ? uint64_t{1} << (bits_of(type) - 1) : 0);
}

Number Number::highest(Type type) {
  if (is_float(type)) return real(type, std::numeric_limits<double>::infinity());
  return integer(type, ~lowest(type).bits);
}

Number Number::cast(Type to) const {
  if (to == Type::U1) return integer(to, is_float(type) ? as_real() != 0 : bits != 0);
  if (!is_float(type)) {
    if (!is_float(to)) return integer(to, bits);
    if (to != Type::F64) return real(to, sticky_double(*this));
    return real(to, is_signed(type) ? static_cast<double>(as_int()) : static_cast<double>(bits));
  }
  const double value = as_real();
  if (is_float(to)) return real(to, value);
  if (std::isnan(value)) return integer(to, 0);
  if (value <= lowest(to).cast(Type::F64).as_real()) return lowest(to);
  if (value >= highest(to).cast(Type::F64).as_real()) return highest(to);
  return integer(to, is_signed(to) ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value));
}

bool Number::fits(Type other) const {
  if (is_signed(type) && as_int() < 0) return as_int() >= lowest(other).as_int();
  return bits <= highest(other).bits;
}

}  // namespace qd

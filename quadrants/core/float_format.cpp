#include "quadrants/core/float_format.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace qd {

using enum FloatFormat::Specials;

uint32_t encode_narrow(Type type, double value) {
  const FloatFormat format = format_of(type);
  const uint32_t sign = std::signbit(value) ? format.sign() : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? format.nan() : format.overflow());
  const int binade = std::max(std::ilogb(value), 1 - format.bias);
  // A normal number's leading one, and any carry from rounding, add to the exponent field.
  const auto digits = static_cast<uint32_t>(std::nearbyint(std::ldexp(std::fabs(value), format.mantissa - binade)));
  const uint32_t code = (static_cast<uint32_t>(binade + format.bias - 1) << format.mantissa) + digits;
  return code == 0 && format.specials == SingleZero ? 0 : sign | std::min(code, format.overflow());
}

double decode_narrow(Type type, uint64_t word) {
  using Limits = std::numeric_limits<double>;
  const FloatFormat format = format_of(type);
  const double sign = word & format.sign() ? -1 : 1;
  const auto code = static_cast<uint32_t>(word & (format.sign() - 1));
  if (code == format.overflow() && format.specials == Ieee) return sign * Limits::infinity();
  if (code >= format.overflow() || (format.specials == SingleZero && code == 0 && sign < 0)) {
    return std::copysign(Limits::quiet_NaN(), sign);
  }
  const uint32_t scale = std::max(code >> format.mantissa, uint32_t{1}) - 1;
  return sign * std::ldexp(code - (scale << format.mantissa), format.least_exponent() + static_cast<int>(scale));
}

}  // namespace qd

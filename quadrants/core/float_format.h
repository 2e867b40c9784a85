// The bits of the floats that are narrower than f32.
#pragma once

#include "quadrants/core/types.h"

namespace qd {

struct FloatFormat {
  enum class Specials : uint8_t {
    Ieee,        // the highest exponent holds the infinities and the NaNs
    Finite,      // no infinity; all ones after the sign is NaN
    SingleZero,  // no infinity; what would be -0 is NaN
  };

  int bits;
  int mantissa;  // stored bits
  int bias;
  Specials specials;

  constexpr uint32_t sign() const { return uint32_t{1} << (bits - 1); }
  // What a value that is too large becomes, without its sign: the code after that of the largest finite one.
  constexpr uint32_t overflow() const {
    if (specials == Specials::Ieee) return sign() - (uint32_t{1} << mantissa);
    return specials == Specials::Finite ? sign() - 1 : sign();
  }
  constexpr uint32_t nan() const {
    return specials == Specials::Ieee ? overflow() | uint32_t{1} << (mantissa - 1) : overflow();
  }
  // Subnormals are multiples of two to this power.
  constexpr int least_exponent() const { return 1 - bias - mantissa; }
};

constexpr FloatFormat format_of(Type narrow) {
  using enum FloatFormat::Specials;
  constexpr auto kFormats = std::to_array<FloatFormat>({
      {16, 10, 15, Ieee},
      {16, 7, 127, Ieee},
      {8, 3, 7, Finite},
      {8, 2, 15, Ieee},
      {8, 3, 8, SingleZero},
      {8, 2, 16, SingleZero},
  });
  return kFormats.at(static_cast<size_t>(narrow) - static_cast<size_t>(Type::F16));
}

// The significant bits of any float.
constexpr int precision_of(Type type) {
  return is_narrow_float(type) ? format_of(type).mantissa + 1 : type == Type::F32 ? 24 : 53;
}

}  // namespace qd

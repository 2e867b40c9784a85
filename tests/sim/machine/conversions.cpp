#include "machine/conversions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "machine/grid.h"

namespace qd::sim::hooks {
namespace {

constexpr Word kFp8Sign = 0x80;
constexpr Word kBf16Sign = 0x8000;

struct Format {
  int mantissa;
  int bias;
  Word largest;  // the code of the largest finite value

  // Goes on past `largest` as if no code were special.
  double magnitude(Word code) const {
    const int exponent = static_cast<int>(code >> mantissa);
    const double fraction = std::ldexp(code % (Word{1} << mantissa), -mantissa);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }

  // Ties go to the even code, and what is too large gives `largest + 1`.
  Word nearest(double size) const {
    const auto codes = std::views::iota(uint32_t{0}, static_cast<uint32_t>(largest + 1));
    const auto rounds_past = [&](Word code) {
      const double tie = (magnitude(code) + magnitude(code + 1)) / 2;
      return size > tie || (size == tie && code % 2 == 1);
    };
    return std::ranges::partition_point(codes, rounds_past) - codes.begin();
  }
};

// gfx942 has the FNUZ formats, and every other GPU the OCP ones.
bool is_fnuz() { return Grid::running().hardware().arch.starts_with("gfx942"); }

Format fp8(Word is_e5m2) {
  if (is_fnuz()) return is_e5m2 ? Format{2, 16, 0x7F} : Format{3, 8, 0x7F};
  return is_e5m2 ? Format{2, 15, 0x7B} : Format{3, 7, 0x7E};
}

float real(Word bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

}  // namespace

// A NaN that an instruction makes is the one least likely to be right by luck: all ones, with no sign.
Word round_to_bf16(Word f32) {
  if (std::isnan(real(f32))) return kBf16Sign - 1;
  return Format{7, 127, 0x7F7F}.nearest(std::fabs(real(f32))) | (f32 >> 16 & kBf16Sign);
}

Word saturate_to_fp8(Word is_e5m2, Word f32) {
  if (std::isnan(real(f32))) return kFp8Sign - 1;
  const Format format = fp8(is_e5m2);
  return std::min(format.nearest(std::fabs(real(f32))), format.largest) | (f32 >> 24 & kFp8Sign);
}

Word round_to_fp8(Word is_e5m2, Word f32) {
  if (std::isnan(real(f32))) return is_fnuz() ? kFp8Sign : kFp8Sign - 1;
  const Word code = fp8(is_e5m2).nearest(std::fabs(real(f32)));
  return code == 0 && is_fnuz() ? 0 : code | (f32 >> 24 & kFp8Sign);
}

Word widen_fp8(Word is_e5m2, Word byte) {
  const Format format = fp8(is_e5m2);
  const Word sign = byte & kFp8Sign;
  const Word code = byte & (kFp8Sign - 1);
  if (is_e5m2 && code == format.largest + 1) return sign << 24 | std::bit_cast<uint32_t>(INFINITY);
  if (code > format.largest || (is_fnuz() && sign && code == 0)) return INT32_MAX;
  return sign << 24 | std::bit_cast<uint32_t>(static_cast<float>(format.magnitude(code)));
}

}  // namespace qd::sim::hooks

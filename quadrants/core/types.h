#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace qd {

// clang-format off
enum class Type : uint8_t {
  Void, U1, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, F16, BF16, F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ
};
// clang-format on

enum class TypeKind : uint8_t { Void, Signed, Unsigned, Float };

struct TypeInfo {
  std::string_view name;
  TypeKind kind;
  int bits;
};

inline constexpr std::array<TypeInfo, 18> kTypes{{
    {"void", TypeKind::Void, 0},
    {"u1", TypeKind::Unsigned, 1},
    {"i8", TypeKind::Signed, 8},
    {"i16", TypeKind::Signed, 16},
    {"i32", TypeKind::Signed, 32},
    {"i64", TypeKind::Signed, 64},
    {"u8", TypeKind::Unsigned, 8},
    {"u16", TypeKind::Unsigned, 16},
    {"u32", TypeKind::Unsigned, 32},
    {"u64", TypeKind::Unsigned, 64},
    {"f32", TypeKind::Float, 32},
    {"f64", TypeKind::Float, 64},
    {"f16", TypeKind::Float, 16},
    {"bf16", TypeKind::Float, 16},
    {"f8e4m3fn", TypeKind::Float, 8},
    {"f8e5m2", TypeKind::Float, 8},
    {"f8e4m3fnuz", TypeKind::Float, 8},
    {"f8e5m2fnuz", TypeKind::Float, 8},
}};

constexpr const TypeInfo& info(Type type) { return kTypes[static_cast<size_t>(type)]; }
constexpr std::string_view name_of(Type type) { return info(type).name; }
constexpr int bits_of(Type type) { return info(type).bits; }
constexpr int64_t size_of(Type type) { return (bits_of(type) + 7) / 8; }
constexpr bool is_float(Type type) { return info(type).kind == TypeKind::Float; }
constexpr bool is_signed(Type type) { return info(type).kind == TypeKind::Signed; }
constexpr bool is_unsigned(Type type) { return info(type).kind == TypeKind::Unsigned; }
constexpr bool is_integer(Type type) { return is_signed(type) || is_unsigned(type); }
// Generated code holds such a float as the integer of its width. float_format.h describes the bits.
constexpr bool is_narrow_float(Type type) { return is_float(type) && bits_of(type) < 32; }
// These can be moved and cast, and have no arithmetic.
constexpr bool is_fp8(Type type) { return is_float(type) && bits_of(type) == 8; }
// An operation on a narrow float is done in f32, and its result is rounded.
constexpr Type computing_type(Type type) { return is_narrow_float(type) ? Type::F32 : type; }

constexpr Type make_type(TypeKind kind, int bits) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].kind == kind && kTypes[i].bits == bits) return static_cast<Type>(i);
  }
  return Type::Void;
}

constexpr std::optional<Type> type_named(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

// A float beats an integer, then the wider type wins, then the unsigned one. Of two floats of one width, neither holds
// the other, so they give f32.
constexpr Type promote(Type a, Type b) {
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (bits_of(a) != bits_of(b)) return bits_of(a) > bits_of(b) ? a : b;
  if (is_float(a) && a != b) return Type::F32;
  return is_unsigned(a) ? a : b;
}

// Between a narrow float's bits and its value. Encoding rounds to nearest even, and a NaN keeps only its sign.
uint32_t encode_narrow(Type type, double value);
double decode_narrow(Type type, uint64_t word);

// A typed number. Integers are extended to 64 bits by their own signedness; floats are held as a double.
struct Number {
  Type type = Type::Void;
  uint64_t bits = 0;

  // Wraps `value` to the width of `type`.
  static constexpr Number integer(Type type, uint64_t value) {
    const int unused = 64 - bits_of(type);
    value <<= unused;
    return {type, is_signed(type) ? static_cast<uint64_t>(static_cast<int64_t>(value) >> unused) : value >> unused};
  }
  static constexpr Number real(Type type, double value) {
    if (is_narrow_float(type)) value = decode_narrow(type, encode_narrow(type, value));
    return {type, std::bit_cast<uint64_t>(type == Type::F32 ? static_cast<double>(static_cast<float>(value)) : value)};
  }
  static constexpr Number of(Type type, int64_t value) {
    return is_float(type) ? real(type, static_cast<double>(value)) : integer(type, static_cast<uint64_t>(value));
  }
  // Reads the low bytes of `word` as memory holds a `type`.
  static constexpr Number from_word(Type type, uint64_t word) {
    if (is_narrow_float(type)) return {type, std::bit_cast<uint64_t>(decode_narrow(type, word))};
    if (type == Type::F32) return real(type, std::bit_cast<float>(static_cast<uint32_t>(word)));
    return type == Type::F64 ? Number{type, word} : integer(type, word);
  }
  static Number lowest(Type type);
  static Number highest(Type type);

  constexpr uint64_t word() const {
    if (is_narrow_float(type)) return encode_narrow(type, as_real());
    return type == Type::F32 ? std::bit_cast<uint32_t>(static_cast<float>(as_real())) : bits;
  }
  constexpr int64_t as_int() const { return static_cast<int64_t>(bits); }
  constexpr double as_real() const { return std::bit_cast<double>(bits); }

  // The language's cast: integers wrap, float to integer saturates with NaN giving 0, and u1 tests for non-zero.
  Number cast(Type to) const;
  // Whether integer type `other` holds this integer's value.
  bool fits(Type other) const;

  friend constexpr bool operator==(const Number&, const Number&) = default;
};

// Calls `visitor` with a zero of the C++ type that stores `type`. For a narrow float that is an unsigned integer.
template <class Visitor>
decltype(auto) visit_storage(Type type, Visitor&& visitor) {
  switch (type) {
    case Type::I8:
      return visitor(int8_t{});
    case Type::I16:
      return visitor(int16_t{});
    case Type::I32:
      return visitor(int32_t{});
    case Type::I64:
      return visitor(int64_t{});
    case Type::U16:
    case Type::F16:
    case Type::BF16:
      return visitor(uint16_t{});
    case Type::U32:
      return visitor(uint32_t{});
    case Type::U64:
      return visitor(uint64_t{});
    case Type::F32:
      return visitor(float{});
    case Type::F64:
      return visitor(double{});
    default:
      return visitor(uint8_t{});
  }
}

}  // namespace qd

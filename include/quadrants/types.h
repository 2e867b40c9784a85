// The types of values, and the C++ types that stand for them.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#define QUADRANTS_API __attribute__((visibility("default")))

namespace quadrants {

// clang-format off
enum class Type : uint8_t {
  U1 = 1, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, F16, BF16, F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ
};
// clang-format on

// The bits of a float that C++20 lacks.
template <Type kType, class Bits>
struct NarrowFloat {
  static constexpr Type type = kType;
  Bits bits;
};

using f16 = NarrowFloat<Type::F16, uint16_t>;
using bf16 = NarrowFloat<Type::BF16, uint16_t>;
using f8e4m3fn = NarrowFloat<Type::F8E4M3FN, uint8_t>;
using f8e5m2 = NarrowFloat<Type::F8E5M2, uint8_t>;
using f8e4m3fnuz = NarrowFloat<Type::F8E4M3FNUZ, uint8_t>;
using f8e5m2fnuz = NarrowFloat<Type::F8E5M2FNUZ, uint8_t>;

template <class T, size_t N>
using Vec = std::array<T, N>;
template <class T, size_t Rows, size_t Columns>
using Mat = std::array<std::array<T, Columns>, Rows>;

using Shape = std::vector<int64_t>;

// A scalar, a vector or a matrix. Both extents are zero for a scalar, and the second for a vector.
struct ValueType {
  Type scalar;
  uint32_t rows = 0;
  uint32_t columns = 0;

  constexpr size_t count() const { return size_t{rows ? rows : 1} * (columns ? columns : 1); }
  Shape shape() const { return columns ? Shape{rows, columns} : rows ? Shape{rows} : Shape{}; }
  friend constexpr bool operator==(const ValueType&, const ValueType&) = default;
};

namespace detail {

struct Access;

template <class T>
struct Describe {};

template <class T>
  requires(std::integral<T> && sizeof(T) <= 8)
struct Describe<T> {
  static constexpr int kStep = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  static constexpr int kFirst = static_cast<int>(std::is_signed_v<T> ? Type::I8 : Type::U8);
  static constexpr ValueType value{std::same_as<T, bool> ? Type::U1 : static_cast<Type>(kFirst + kStep)};
};

template <class T>
  requires(std::same_as<T, float> || std::same_as<T, double>)
struct Describe<T> {
  static constexpr ValueType value{sizeof(T) == 4 ? Type::F32 : Type::F64};
};

template <Type kType, class Bits>
struct Describe<NarrowFloat<kType, Bits>> {
  static constexpr ValueType value{kType};
};

template <class T, size_t N>
  requires(N > 0 && Describe<T>::value.columns == 0)
struct Describe<std::array<T, N>> {
  static constexpr ValueType value{Describe<T>::value.scalar, N, Describe<T>::value.rows};
};

}  // namespace detail

// An arithmetic type, a narrow float, or a Vec or Mat of one.
template <class T>
concept Value = requires { detail::Describe<T>::value; };

template <Value T>
inline constexpr ValueType type_of = detail::Describe<T>::value;

}  // namespace quadrants

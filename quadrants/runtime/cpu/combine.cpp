#include "quadrants/runtime/cpu/combine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

namespace qd::runtime {
namespace {

template <class T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <class T>
void combine_as(Combine combine, std::byte* __restrict into, const std::byte* __restrict from, int64_t count) {
  const auto apply = [&](auto operation) {
    for (size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
      const auto result = static_cast<T>(operation(read<T>(into + at), read<T>(from + at)));
      std::memcpy(into + at, &result, sizeof(T));
    }
  };
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (combine == Combine::Add) apply(std::plus<Wrapping>());
  if (combine == Combine::Mul) apply(std::multiplies<Wrapping>());
  if (combine == Combine::Min) apply([](T a, T b) { return b < a || std::isnan(a) ? b : a; });
  if (combine == Combine::Max) apply([](T a, T b) { return b > a || std::isnan(a) ? b : a; });
  if constexpr (std::is_integral_v<T>) {
    if (combine == Combine::And) apply(std::bit_and<T>());
    if (combine == Combine::Or) apply(std::bit_or<T>());
    if (combine == Combine::Xor) apply(std::bit_xor<T>());
  }
}

}  // namespace

void fill_with_identity(Combine combine, Type type, std::byte* data, int64_t count) {
  const uint64_t word = identity_of(combine, type).word();
  visit_storage(type, [&]<class T>(T) { std::fill_n(reinterpret_cast<T*>(data), count, read<T>(&word)); });
}

void combine_into(Combine combine, Type type, std::byte* into, const std::byte* from, int64_t count) {
  visit_storage(type, [&]<class T>(T) { combine_as<T>(combine, into, from, count); });
}

void finish_reduction(const abi::Target& target, const uint64_t* partials, int64_t count, int64_t stride) {
  const Type type = accumulator_type(target.combine, target.type);
  const auto merge = [&](uint64_t& into, const uint64_t& from) {
    combine_into(target.combine, type, reinterpret_cast<std::byte*>(&into), reinterpret_cast<const std::byte*>(&from),
                 1);
  };
  const Number identity = identity_of(target.combine, type);
  uint64_t total = identity.word();
  for (int64_t i = 0; i < count; ++i) merge(total, partials[i * stride]);
  // If no iteration got as far as the update, its index was never checked.
  if (Number::from_word(type, total) == identity) return;
  uint64_t word = 0;
  std::memcpy(&word, target.address, size_of(target.type));
  word = Number::from_word(target.type, word).cast(type).word();
  merge(word, total);
  word = Number::from_word(type, word).cast(target.type).word();
  std::memcpy(target.address, &word, size_of(target.type));
}

}  // namespace qd::runtime

// Whether a function may be called through our declaration of it, on x86-64 System V.
#pragma once

#include <cstdint>
#include <type_traits>

namespace abi {

template <class Ours, class Theirs>
constexpr bool same_value() {
  using A = std::remove_cv_t<Ours>;
  using B = std::remove_cv_t<Theirs>;
  if constexpr (std::is_same_v<A, B>) {
    return true;
  } else if constexpr (std::is_same_v<A, void*>) {
    // A handle or a device address. CUdeviceptr is `unsigned long long`, a type distinct from size_t.
    return std::is_pointer_v<B> || std::is_same_v<B, unsigned long long>;
  } else if constexpr (std::is_same_v<A, const void*>) {
    return same_value<void*, B>();
  } else if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    // The driver reads or writes what these point to.
    return same_value<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else if constexpr (std::is_integral_v<A> && std::is_enum_v<B>) {
    return sizeof(A) == sizeof(B);
  } else if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
    return sizeof(A) == sizeof(B) && std::is_signed_v<A> == std::is_signed_v<B>;
  } else {
    return false;
  }
}

template <class Ours, class Theirs>
inline constexpr bool kCallable = false;

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
inline constexpr bool kCallable<OurResult(Ours...), TheirResult(Theirs...)> =
    same_value<OurResult, TheirResult>() && (same_value<Ours, Theirs>() && ...);

}  // namespace abi

// The number in a macro such as `((void*)1)`. The cast is no constant expression, but this form makes Clang fold it.
#define QD_ADDRESS(pointer) (__builtin_constant_p((uintptr_t)(pointer)) ? (uintptr_t)(pointer) : (uintptr_t)(pointer))

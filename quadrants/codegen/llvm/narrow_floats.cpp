#include "quadrants/codegen/llvm/narrow_floats.h"

#include <cmath>

#include "quadrants/core/float_format.h"

namespace qd::codegen {
namespace {

using llvm::Value;
using enum FloatFormat::Specials;

constexpr int kMantissa = 23;
constexpr int kBias = 127;
constexpr uint32_t kInfinity = 0x7F800000;
constexpr uint32_t kNan = 0x7FC00000;

llvm::Type* like(Value* model, llvm::Type* element) { return model->getType()->getWithNewType(element); }
Value* integer_like(Value* model, uint64_t value) { return llvm::ConstantInt::get(model->getType(), value); }
Value* real_like(Value* model, double value) { return llvm::ConstantFP::get(model->getType(), value); }

// The difference between the exponent fields of one number, in an f32's position.
uint32_t rebias(const FloatFormat& format) { return (kBias - format.bias) << kMantissa; }

// The largest f32 that rounds to a finite value.
float finite_limit(Type type) {
  const uint32_t largest = format_of(type).overflow() - 1;
  const double step = decode_narrow(type, largest) - decode_narrow(type, largest - 1);
  const auto tie = static_cast<float>(decode_narrow(type, largest) + step / 2);
  return largest % 2 == 0 ? tie : std::nextafter(tie, 0.0F);
}

}  // namespace

Value* NarrowFloats::bits(Value* value) const {
  return ir_.CreateBitCast(value, like(value, ir_.getIntNTy(value->getType()->getScalarSizeInBits())));
}

Value* NarrowFloats::real(Value* bits) const { return ir_.CreateBitCast(bits, like(bits, ir_.getFloatTy())); }

Value* NarrowFloats::magnitude(Value* value) const { return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value); }

// An i32 with the top bit of `value` where a float of `width` bits has its sign.
Value* NarrowFloats::sign_bit(Value* value, int width) const {
  const int excess = static_cast<int>(value->getType()->getScalarSizeInBits()) - width;
  Value* word = excess > 0 ? ir_.CreateLShr(bits(value), excess) : bits(value);
  word = ir_.CreateZExtOrTrunc(word, like(value, ir_.getInt32Ty()));
  return ir_.CreateAnd(excess < 0 ? ir_.CreateShl(word, -excess) : word, uint64_t{1} << (width - 1));
}

// Between i32s. An FP8's NaN is left to the caller.
Value* NarrowFloats::decode(Value* word, Type from) const {
  const FloatFormat format = format_of(from);
  if (from == Type::BF16) return ir_.CreateShl(word, 16);
  Value* code = ir_.CreateAnd(word, format.sign() - 1);
  Value* aligned = ir_.CreateShl(code, kMantissa - format.mantissa);
  Value* normal = ir_.CreateAdd(aligned, integer_like(code, rebias(format)));
  if (format.specials == Ieee) {
    Value* is_finite = ir_.CreateICmpSLT(code, integer_like(code, format.overflow()));
    normal = ir_.CreateSelect(is_finite, normal, ir_.CreateOr(aligned, kInfinity));
  }
  // Scaling the aligned bits instead would multiply an f32 subnormal, which x86 is very slow at.
  Value* steps = ir_.CreateSIToFP(code, like(code, ir_.getFloatTy()));
  Value* subnormal = bits(ir_.CreateFMul(steps, real_like(steps, std::ldexp(1, format.least_exponent()))));
  Value* is_subnormal = ir_.CreateICmpSLT(code, integer_like(code, 1 << format.mantissa));
  return ir_.CreateOr(ir_.CreateSelect(is_subnormal, subnormal, normal),
                      ir_.CreateShl(ir_.CreateAnd(word, format.sign()), 32 - format.bits));
}

Value* NarrowFloats::widen(Value* value, Type from) const {
  Value* word = ir_.CreateZExt(value, like(value, ir_.getInt32Ty()));
  Value* wide = target_.convert(value, from, Type::F32);
  if (!wide) wide = real(decode(word, from));
  if (!is_fp8(from)) return wide;
  const FloatFormat format = format_of(from);
  Value* is_nan = format.specials == SingleZero
                      ? ir_.CreateICmpEQ(word, integer_like(word, format.nan()))
                      : ir_.CreateICmpSGT(ir_.CreateAnd(word, format.sign() - 1),
                                          integer_like(word, format.overflow() - (format.specials == Finite)));
  return ir_.CreateSelect(is_nan, real(ir_.CreateOr(sign_bit(value, 32), kNan)), wide);
}

// Gives an i32. A NaN counts as too large.
Value* NarrowFloats::encode(Value* value, Type to, Value* sign) const {
  const FloatFormat format = format_of(to);
  const int dropped = kMantissa - format.mantissa;
  // Just under half a step, and one more if the part that is kept is odd.
  const auto rounded = [&](Value* word) {
    Value* odd = ir_.CreateAnd(ir_.CreateLShr(word, dropped), 1);
    Value* nudge = integer_like(word, (uint32_t{1} << (dropped - 1)) - 1 - rebias(format));
    return ir_.CreateLShr(ir_.CreateAdd(ir_.CreateAdd(word, nudge), odd), dropped);
  };
  if (to == Type::BF16) return rounded(bits(value));
  Value* size = magnitude(value);
  // The last bit of this number is worth one subnormal step, so the addition does the rounding.
  Value* anchor = real_like(value, std::ldexp(1, format.least_exponent() + kMantissa));
  Value* subnormal = ir_.CreateSub(bits(ir_.CreateFAdd(size, anchor)), bits(anchor));
  Value* is_subnormal = ir_.CreateFCmpOLT(size, real_like(value, std::ldexp(1, 1 - format.bias)));
  Value* code = ir_.CreateSelect(is_subnormal, subnormal, rounded(bits(size)));
  code = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, code, integer_like(code, format.overflow()));
  Value* with_sign = ir_.CreateOr(code, sign);
  return format.specials == SingleZero ? ir_.CreateSelect(ir_.CreateIsNull(code), code, with_sign) : with_sign;
}

Value* NarrowFloats::narrow(Value* value, Type to, Value* sign_source) const {
  const FloatFormat format = format_of(to);
  Value* native = target_.convert(value, Type::F32, to);
  if (native && !sign_source && !is_fp8(to)) return native;
  Value* sign = sign_bit(sign_source ? sign_source : value, format.bits);
  Value* word = native ? ir_.CreateZExt(native, sign->getType()) : encode(value, to, sign);
  if (native && is_fp8(to)) {
    Value* too_large = ir_.CreateFCmpUGT(magnitude(value), real_like(value, finite_limit(to)));
    word = ir_.CreateSelect(too_large, ir_.CreateOr(sign, format.overflow()), word);
  }
  if (format.specials == Ieee) {
    Value* nan = sign_source ? ir_.CreateOr(sign, format.nan()) : integer_like(word, format.nan());
    word = ir_.CreateSelect(ir_.CreateFCmpUNO(value, value), nan, word);
  }
  return ir_.CreateTrunc(word, like(value, ir_.getIntNTy(format.bits)));
}

Value* NarrowFloats::sticky_f32(Value* f64) const {
  Value* nearest = ir_.CreateFPTrunc(f64, like(f64, ir_.getFloatTy()));
  Value* back = ir_.CreateFPExt(nearest, f64->getType());
  llvm::Type* word = like(f64, ir_.getInt32Ty());
  Value* size = magnitude(f64);
  Value* truncated = ir_.CreateAdd(bits(nearest), ir_.CreateSExt(ir_.CreateFCmpOGT(magnitude(back), size), word));
  return real(ir_.CreateOr(truncated, ir_.CreateZExt(ir_.CreateFCmpONE(back, f64), word)));
}

Value* NarrowFloats::sticky_f64(Value* integer, bool is_signed) const {
  if (integer->getType()->getScalarSizeInBits() == 64) {
    constexpr uint64_t kExcess = 0x7FF;
    constexpr uint64_t kExact = uint64_t{1} << 53;
    Value* carry = ir_.CreateAdd(ir_.CreateAnd(integer, kExcess), integer_like(integer, kExcess));
    Value* shifted = is_signed ? ir_.CreateAdd(integer, integer_like(integer, kExact)) : integer;
    Value* is_exact = ir_.CreateICmpULT(shifted, integer_like(integer, is_signed ? 2 * kExact : kExact));
    integer = ir_.CreateSelect(is_exact, integer, ir_.CreateAnd(ir_.CreateOr(integer, carry), ~kExcess));
  }
  llvm::Type* type = like(integer, ir_.getDoubleTy());
  return is_signed ? ir_.CreateSIToFP(integer, type) : ir_.CreateUIToFP(integer, type);
}

Value* convert_half(llvm::IRBuilder<>& ir, Value* value, Type from, Type to) {
  llvm::Type* half = like(value, ir.getHalfTy());
  if (from == Type::F16) return ir.CreateFPExt(ir.CreateBitCast(value, half), like(value, ir.getFloatTy()));
  return to == Type::F16 ? ir.CreateBitCast(ir.CreateFPTrunc(value, half), like(value, ir.getInt16Ty())) : nullptr;
}

}  // namespace qd::codegen

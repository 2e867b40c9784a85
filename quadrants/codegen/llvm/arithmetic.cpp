#include "quadrants/codegen/llvm/arithmetic.h"

#include "quadrants/codegen/llvm/narrow_floats.h"
#include "quadrants/core/error.h"

namespace qd::codegen {

using ir::Op;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

llvm::Type* Arithmetic::type_like(Value* model, Type type) const {
  return model->getType()->getWithNewType(lanes_.scalar_type(type));
}

Value* Arithmetic::constant_like(Value* model, Number number) const {
  const auto* vector = llvm::dyn_cast<llvm::VectorType>(model->getType());
  llvm::Constant* scalar = lanes_.constant(number);
  return vector ? llvm::ConstantVector::getSplat(vector->getElementCount(), scalar) : scalar;
}

Value* Arithmetic::apply(Op op, Type type, Value* a, Value* b) const {
  if (is_narrow_float(type)) return apply_narrow(op, type, a, b);
  return is_float(type) ? apply_float(op, type, a, b) : apply_integer(op, type, a, b);
}

Value* Arithmetic::across_lanes(Combine how, Type type, Value* vector) const {
  const auto count = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  for (int half = count / 2; half > 0; half /= 2) {
    Value* low = lanes_.slice(vector, 0, half);
    vector = combine(how, type, low, lanes_.slice(vector, half, half));
  }
  return ir_.CreateExtractElement(vector, uint64_t{0});
}

Value* Arithmetic::exact_rsqrt(Value* value) const {
  return ir_.CreateFDiv(llvm::ConstantFP::get(value->getType(), 1), ir_.CreateUnaryIntrinsic(Intrinsic::sqrt, value));
}

// Spelled as compare and select, which is one instruction when `b` is a constant. LLVM's intrinsics also order zeros.
Value* Arithmetic::extreme(Op op, Value* a, Value* b) const {
  const auto beats = op == Op::Min || op == Op::Minimum ? llvm::CmpInst::FCMP_OLT : llvm::CmpInst::FCMP_OGT;
  Value* b_is_nan = ir_.CreateFCmpUNO(b, b);
  if (op == Op::Min || op == Op::Max) {
    return ir_.CreateSelect(b_is_nan, a, ir_.CreateSelect(ir_.CreateFCmp(beats, a, b), a, b));
  }
  return ir_.CreateSelect(b_is_nan, b, ir_.CreateSelect(ir_.CreateFCmp(beats, b, a), b, a));
}

// While the quotient is small enough to be exact, one fused multiply-add gives the exact remainder.
Value* Arithmetic::remainder(Type type, Value* a, Value* b) const {
  const auto exact = [&] { return LlvmValues{target_.math(Op::Rem, type, {a, b})}; };
  if (!lanes_.can.fma) return exact()[0];
  Value* x = ir_.CreateUnaryIntrinsic(Intrinsic::fabs, a);
  Value* y = ir_.CreateUnaryIntrinsic(Intrinsic::fabs, b);
  Value* whole = ir_.CreateUnaryIntrinsic(Intrinsic::trunc, ir_.CreateFDiv(x, y));
  Value* limit = constant_like(a, Number::real(type, type == Type::F32 ? 0x1p23 : 0x1p52));
  // Where the quotient is NaN, so is the fast result.
  Value* hard =
      ir_.CreateOr(ir_.CreateFCmpOGE(whole, limit), ir_.CreateFCmpOEQ(y, constant_like(a, Number::highest(type))));
  const auto fast = [&] {
    Value* rest = ir_.CreateFMA(ir_.CreateFNeg(whole), y, x);
    Value* overshot = ir_.CreateFCmpOLT(rest, llvm::Constant::getNullValue(a->getType()));
    return LlvmValues{ir_.CreateCopySign(ir_.CreateSelect(overshot, ir_.CreateFAdd(rest, y), rest), a)};
  };
  return lanes_.choose(hard->getType()->isVectorTy() ? lanes_.any(hard) : hard, exact, fast, Lanes::Odds::Unlikely)[0];
}

Value* Arithmetic::apply_float(Op op, Type type, Value* a, Value* b) const {
  switch (op) {
    case Op::Neg:
      return ir_.CreateFNeg(a);
    case Op::Abs:
      return ir_.CreateUnaryIntrinsic(Intrinsic::fabs, a);
    case Op::Sqrt:
      return ir_.CreateUnaryIntrinsic(Intrinsic::sqrt, a);
    case Op::Floor:
      return ir_.CreateUnaryIntrinsic(Intrinsic::floor, a);
    case Op::Ceil:
      return ir_.CreateUnaryIntrinsic(Intrinsic::ceil, a);
    case Op::Round:
      return ir_.CreateUnaryIntrinsic(Intrinsic::round, a);
    case Op::Add:
      return ir_.CreateFAdd(a, b);
    case Op::Sub:
      return ir_.CreateFSub(a, b);
    case Op::Mul:
      return ir_.CreateFMul(a, b);
    case Op::Div:
      return ir_.CreateFDiv(a, b);
    case Op::Rem:
      return remainder(type, a, b);
    case Op::Min:
    case Op::Max:
    case Op::Minimum:
    case Op::Maximum:
      return extreme(op, a, b);
    case Op::Attach:
    case Op::Twin:
      return a;
    case Op::CopySign:
      return ir_.CreateCopySign(a, b);
    case Op::Eq:
      return ir_.CreateFCmpOEQ(a, b);
    case Op::Ne:
      return ir_.CreateFCmpUNE(a, b);
    case Op::Lt:
      return ir_.CreateFCmpOLT(a, b);
    case Op::Le:
      return ir_.CreateFCmpOLE(a, b);
    default:
      return target_.math(op, type, b ? LlvmValues{a, b} : LlvmValues{a});
  }
}

// An f32 has over twice the digits, so rounding its sum, product, quotient or root again gives the correct result.
Value* Arithmetic::apply_narrow(Op op, Type type, Value* a, Value* b) const {
  const uint64_t sign = uint64_t{1} << (bits_of(type) - 1);
  if (op == Op::Neg) return ir_.CreateXor(a, sign);
  if (op == Op::Abs) return ir_.CreateAnd(a, sign - 1);
  if (op == Op::CopySign) {
    Value* size = ir_.CreateAnd(a, sign - 1);
    return ir_.CreateOr(size, ir_.CreateAnd(b, sign));
  }
  const NarrowFloats floats(ir_, target_);
  Value* first = floats.widen(a, type);
  Value* result = apply_float(op, Type::F32, first, b ? floats.widen(b, type) : nullptr);
  return result_type(op, type) == Type::U1 ? result : floats.narrow(result, type);
}

// Truncates. Lanes that are off hold anything, so no divisor may trap.
Value* Arithmetic::quotient(Type type, Value* a, Value* b) const {
  Value* one = constant_like(a, Number::of(type, 1));
  Value* negates = is_signed(type) ? ir_.CreateICmpEQ(b, constant_like(a, Number::of(type, -1))) : ir_.getFalse();
  Value* divisor = ir_.CreateSelect(ir_.CreateIsNull(b), one, ir_.CreateSelect(negates, one, b));
  Value* result = nullptr;
  if (a->getType()->isVectorTy() && bits_of(type) <= 32 && !llvm::isa<llvm::Constant>(b)) {
    // No vector unit divides integers, but a float with over twice the bits of the remainder truncates exactly.
    const Type real = bits_of(type) == 32 ? Type::F64 : Type::F32;
    Value* ratio = ir_.CreateFDiv(cast(a, type, real), cast(divisor, type, real));
    result = is_signed(type) ? ir_.CreateFPToSI(ratio, a->getType()) : ir_.CreateFPToUI(ratio, a->getType());
  } else {
    result = is_signed(type) ? ir_.CreateSDiv(a, divisor) : ir_.CreateUDiv(a, divisor);
  }
  return ir_.CreateSelect(negates, ir_.CreateNeg(a), result);
}

Value* Arithmetic::divide(Op op, Type type, Value* a, Value* b) const {
  Value* whole = quotient(type, a, b);
  Value* rest = ir_.CreateSub(a, ir_.CreateMul(whole, b));
  if (op == Op::Quot || op == Op::Rem || !is_signed(type)) return op == Op::Quot || op == Op::FloorDiv ? whole : rest;
  // All ones where the remainder is not zero and its sign is not the divisor's.
  Value* wrong_sign =
      ir_.CreateAShr(ir_.CreateSelect(ir_.CreateIsNeg(b), ir_.CreateNeg(rest), rest), bits_of(type) - 1);
  return op == Op::FloorDiv ? ir_.CreateAdd(whole, wrong_sign) : ir_.CreateAdd(rest, ir_.CreateAnd(b, wrong_sign));
}

Value* Arithmetic::apply_integer(Op op, Type type, Value* a, Value* b) const {
  const bool sign = is_signed(type);
  Value* zero = llvm::Constant::getNullValue(a->getType());
  const auto unless_shifted_out = [&](Value* shifted, Value* otherwise) {
    return ir_.CreateSelect(ir_.CreateICmpULE(b, constant_like(a, Number::of(type, bits_of(type) - 1))), shifted,
                            otherwise);
  };
  switch (op) {
    case Op::Neg:
      return ir_.CreateNeg(a);
    case Op::Abs:
      return ir_.CreateBinaryIntrinsic(Intrinsic::abs, a, ir_.getFalse());
    case Op::Not:
      return ir_.CreateNot(a);
    case Op::Popcnt:
      return ir_.CreateUnaryIntrinsic(Intrinsic::ctpop, a);
    case Op::Clz:
      return ir_.CreateBinaryIntrinsic(Intrinsic::ctlz, a, ir_.getFalse());
    case Op::Ctz:
      return ir_.CreateBinaryIntrinsic(Intrinsic::cttz, a, ir_.getFalse());
    case Op::Add:
      return ir_.CreateAdd(a, b);
    case Op::Sub:
      return ir_.CreateSub(a, b);
    case Op::Mul:
      return ir_.CreateMul(a, b);
    case Op::Quot:
    case Op::Rem:
    case Op::FloorDiv:
    case Op::Mod:
      return divide(op, type, a, b);
    case Op::Min:
      return ir_.CreateBinaryIntrinsic(sign ? Intrinsic::smin : Intrinsic::umin, a, b);
    case Op::Max:
      return ir_.CreateBinaryIntrinsic(sign ? Intrinsic::smax : Intrinsic::umax, a, b);
    case Op::And:
      return ir_.CreateAnd(a, b);
    case Op::Or:
      return ir_.CreateOr(a, b);
    case Op::Xor:
      return ir_.CreateXor(a, b);
    case Op::Shl:
      return unless_shifted_out(ir_.CreateShl(a, b), zero);
    case Op::Shr:
      return sign ? unless_shifted_out(ir_.CreateAShr(a, b), ir_.CreateAShr(a, bits_of(type) - 1))
                  : unless_shifted_out(ir_.CreateLShr(a, b), zero);
    case Op::Eq:
      return ir_.CreateICmpEQ(a, b);
    case Op::Ne:
      return ir_.CreateICmpNE(a, b);
    case Op::Lt:
      return sign ? ir_.CreateICmpSLT(a, b) : ir_.CreateICmpULT(a, b);
    case Op::Le:
      return sign ? ir_.CreateICmpSLE(a, b) : ir_.CreateICmpULE(a, b);
    default:
      throw InternalError("no lowering for " + std::string(info(op).name));
  }
}

// llvm.fptosi.sat would be taken apart lane by lane.
Value* Arithmetic::saturate(Value* value, Type from, Type to) const {
  Value* zero = llvm::Constant::getNullValue(value->getType());
  Value* high = constant_like(value, Number::highest(to).cast(from));
  Value* bounded = is_signed(to) ? ir_.CreateSelect(ir_.CreateFCmpORD(value, value), value, zero) : value;
  bounded = extreme(Op::Max, bounded, constant_like(value, Number::lowest(to).cast(from)));
  if (bits_of(to) < 32) {
    return ir_.CreateTrunc(ir_.CreateFPToSI(extreme(Op::Min, bounded, high), type_like(value, Type::I32)),
                           type_like(value, to));
  }
  llvm::Type* type = type_like(value, to);
  return ir_.CreateSelect(ir_.CreateFCmpOGE(value, high), constant_like(value, Number::highest(to)),
                          is_signed(to) ? ir_.CreateFPToSI(bounded, type) : ir_.CreateFPToUI(bounded, type));
}

Value* Arithmetic::to_narrow(Value* value, Type from, Type to) const {
  const NarrowFloats floats(ir_, target_);
  if (is_integer(from)) {
    // An integer that f32 cannot hold overflows every other narrow float.
    const bool rounds = to == Type::BF16 && bits_of(from) > 16;
    return floats.narrow(
        rounds ? floats.sticky_f32(floats.sticky_f64(value, is_signed(from))) : cast(value, from, Type::F32), to);
  }
  // NaNs are as in ml_dtypes. Between NumPy's own types, they are the hardware's.
  Value* sign_source = to != Type::F16 || is_narrow_float(from) ? value : nullptr;
  return floats.narrow(from == Type::F64 ? floats.sticky_f32(value) : cast(value, from, Type::F32), to, sign_source);
}

Value* Arithmetic::cast(Value* value, Type from, Type to) const {
  llvm::Type* type = type_like(value, to);
  if (from == to) return value;
  if (is_narrow_float(to)) return to_narrow(value, from, to);
  if (is_narrow_float(from)) return cast(NarrowFloats(ir_, target_).widen(value, from), Type::F32, to);
  if (to == Type::U1) return apply(Op::Ne, from, value, llvm::Constant::getNullValue(value->getType()));
  if (is_float(from)) return is_float(to) ? ir_.CreateFPCast(value, type) : saturate(value, from, to);
  if (is_integer(to)) return ir_.CreateIntCast(value, type, is_signed(from));
  return is_signed(from) ? ir_.CreateSIToFP(value, type) : ir_.CreateUIToFP(value, type);
}

}  // namespace qd::codegen

#include "quadrants/codegen/cpu/vector_math.h"

#include <cmath>
#include <numbers>

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// Each polynomial interpolates its function at the Chebyshev nodes of the reduced range, lowest power first.
struct Format {
  int fraction_bits;
  int bias;
  double exp_lowest, exp_highest;  // beyond these, the result is 0 or infinite
  double largest_angle;            // that three parts of pi reduce accurately
  // Sums of parts that are all positive, so that reducing keeps the sign of a zero.
  std::vector<double> ln2, half_pi;
  std::vector<double> exp;  // (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2
  std::vector<double> log;  // (2 atanh(s) / s - 2) / s^2, in s^2
  std::vector<double> sin;  // sin(r) / r, in r^2, for |r| <= pi / 4
  std::vector<double> cos;  // in r^2
};

const Format& format_of(const llvm::Type* type) {
  static const Format single{
      .fraction_bits = 23,
      .bias = 127,
      .exp_lowest = -104,
      .exp_highest = 89,
      .largest_angle = 0x1p16,
      .ln2 = {0x1.62e42ep-1, 0x1.efa39ep-25},
      .half_pi = {0x1.921fb4p0, 0x1.4442dp-24, 0x1.846988p-48},
      .exp = {0.5, 0.166665769, 0.0416665545, 0.00836319488, 0.00139262034},
      .log = {0.66666685, 0.399887784, 0.295800462},
      .sin = {1, -0.166666645, 0.00833272317, -0.000195825242},
      .cos = {1, -0.5, 0.0416666496, -0.00138875334, 2.44566344e-05},
  };
  static const Format wide{
      .fraction_bits = 52,
      .bias = 1023,
      .exp_lowest = -746,
      .exp_highest = 710,
      .largest_angle = 0x1p30,
      .ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
      .half_pi = {0x1.921fb54442d18p0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107},
      .exp = {0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612, 0.0013888888888883737,
              0.00019841269874873975, 2.480158732558584e-05, 2.755725533255441e-06, 2.7557273594799413e-07,
              2.510524515390137e-08, 2.0914707069612355e-09},
      .log = {0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726, 0.18182889433757515,
              0.15331711346672997, 0.14616576421644387},
      .sin = {1, -0.16666666666666663, 0.008333333333330684, -0.00019841269836362113, 2.755731589908745e-06,
              -2.5051089888500053e-08, 1.591513837397633e-10},
      .cos = {1, -0.5, 0.04166666666666663, -0.0013888888888879873, 2.480158729299975e-05, -2.75573153279315e-07,
              2.0875849349298763e-09, -1.136581791379512e-11},
  };
  return type->getScalarType()->isFloatTy() ? single : wide;
}

class Functions {
 public:
  Functions(const Lanes& lanes, llvm::Type* type)
      : lanes_(lanes),
        ir_(lanes.ir),
        type_(type),
        width_(static_cast<int>(type->getScalarSizeInBits())),
        format_(format_of(type)) {}

  // The power of two is applied in two halves, so that the result may be subnormal or overflow.
  Value* exp(Value* x) const {
    x = at_most(ir_.CreateSelect(ir_.CreateFCmpOLT(x, real(format_.exp_lowest)), real(format_.exp_lowest), x),
                format_.exp_highest);
    const auto [r, count] = reduce(x, format_.ln2, 2 * format_.bias);
    Value* half = ir_.CreateAnd(ir_.CreateShl(count, format_.fraction_bits - 1), bits(infinity()));
    Value* rest = ir_.CreateSub(ir_.CreateShl(count, format_.fraction_bits), half);
    Value* near_one = ir_.CreateFMA(ir_.CreateFMA(polynomial(r, format_.exp), r, real(1)), r, real(1));
    return ir_.CreateFMul(ir_.CreateFMul(near_one, from_bits(half)), from_bits(rest));
  }

  // (e^2x - 1) / (e^2x + 1), without ever adding the 1 that would cancel.
  Value* tanh(Value* x) const {
    constexpr double kSaturated = 44;
    const auto [r, count] = reduce(at_most(ir_.CreateFMul(abs(x), real(2)), kSaturated), format_.ln2, format_.bias);
    Value* scale = from_bits(ir_.CreateShl(count, format_.fraction_bits));
    Value* growth = ir_.CreateFMA(polynomial(r, format_.exp), ir_.CreateFMul(r, r), r);
    growth = ir_.CreateFMA(growth, scale, ir_.CreateFSub(scale, real(1)));
    return ir_.CreateCopySign(ir_.CreateFDiv(growth, ir_.CreateFAdd(growth, real(2))), x);
  }

  Value* log(Value* x, bool base_two) const {
    Value* smallest = real(std::ldexp(1, 1 - format_.bias));
    Value* rare = any(ir_.CreateOr(ir_.CreateFCmpOLT(x, smallest), ir_.CreateFCmpUGE(x, infinity())));
    const double whole = std::ldexp(1, format_.fraction_bits);
    LlvmValues plain{x, real(whole + format_.bias)};
    const auto normalised = [&] {
      Value* tiny = ir_.CreateFCmpOLT(x, smallest);
      return LlvmValues{ir_.CreateSelect(tiny, ir_.CreateFMul(x, real(whole)), x),
                        ir_.CreateSelect(tiny, real(whole + format_.bias + format_.fraction_bits), plain[1])};
    };
    const LlvmValues input = lanes_.choose(rare, normalised, [&] { return plain; }, Lanes::Odds::Unlikely);

    // x = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    Value* low = bits(real(std::numbers::sqrt2 / 2));
    Value* shifted = ir_.CreateAdd(bits(input[0]), ir_.CreateSub(bits(real(1)), low));
    Value* exponent = from_bits(ir_.CreateOr(ir_.CreateLShr(shifted, format_.fraction_bits), bits(real(whole))));
    exponent = ir_.CreateFSub(exponent, input[1]);
    Value* fraction = from_bits(ir_.CreateAdd(ir_.CreateAnd(shifted, static_cast<uint64_t>(whole) - 1), low));
    Value* f = ir_.CreateFSub(fraction, real(1));
    Value* s = ir_.CreateFDiv(f, ir_.CreateFAdd(fraction, real(1)));
    Value* square = ir_.CreateFMul(s, s);
    Value* near = ir_.CreateFMA(s, ir_.CreateFMA(square, polynomial(square, format_.log), ir_.CreateFNeg(f)), f);
    Value* result = base_two ? ir_.CreateFMA(near, real(std::numbers::log2e), exponent)
                             : ir_.CreateFMA(exponent, real(std::numbers::ln2), near);
    return patched(rare, result, [&] {
      Value* special = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, real(0)), real(-HUGE_VAL), real(NAN));
      return ir_.CreateSelect(ir_.CreateFCmpOLE(x, real(0)), special,
                              ir_.CreateSelect(ir_.CreateFCmpOLT(x, infinity()), result, x));
    });
  }

  // A cosine is the sine of one more quarter turn.
  Value* sine(Value* x, int quarter_turns, llvm::function_ref<Value*()> library) const {
    auto [r, count] = reduce(x, format_.half_pi, 0);
    Value* square = ir_.CreateFMul(r, r);
    Value* odd = ir_.CreateFMul(r, polynomial(square, format_.sin));
    Value* even = polynomial(square, format_.cos);
    count = ir_.CreateAdd(count, llvm::ConstantInt::get(count->getType(), quarter_turns));
    Value* size = ir_.CreateSelect(ir_.CreateIsNeg(ir_.CreateShl(count, width_ - 1)), even, odd);
    Value* sign = ir_.CreateAnd(ir_.CreateShl(count, width_ - 2), bits(real(-0.0)));
    Value* hard = ir_.CreateFCmpOGT(abs(x), real(format_.largest_angle));
    return unless(hard, from_bits(ir_.CreateXor(bits(size), sign)), library);
  }

  // Of f32s. In f64, the product of the logarithm and the exponent has digits to spare.
  Value* pow(Value* x, Value* y, llvm::function_ref<Value*()> library) const {
    const Functions wide(lanes_, type_->getWithNewType(ir_.getDoubleTy()));
    Value* logarithm = wide.log(ir_.CreateFPExt(x, wide.type_), false);
    Value* result = ir_.CreateFPTrunc(wide.exp(ir_.CreateFMul(logarithm, ir_.CreateFPExt(y, wide.type_))), type_);
    return unless(ir_.CreateOr(ir_.CreateFCmpUNO(result, result), ir_.CreateIsNeg(bits(x))), result, library);
  }

 private:
  Value* real(double value) const { return llvm::ConstantFP::get(type_, value); }
  Value* infinity() const { return real(HUGE_VAL); }
  Value* bits(Value* x) const { return ir_.CreateBitCast(x, type_->getWithNewType(ir_.getIntNTy(width_))); }
  Value* from_bits(Value* x) const { return ir_.CreateBitCast(x, type_); }
  Value* abs(Value* x) const { return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  Value* any(Value* flags) const { return flags->getType()->isVectorTy() ? lanes_.any(flags) : flags; }
  // A NaN passes through.
  Value* at_most(Value* x, double bound) const {
    return ir_.CreateSelect(ir_.CreateFCmpOGT(x, real(bound)), real(bound), x);
  }

  Value* polynomial(Value* x, std::span<const double> terms) const {
    Value* sum = real(terms.back());
    for (size_t i = terms.size() - 1; i-- > 0;) sum = ir_.CreateFMA(sum, x, real(terms[i]));
    return sum;
  }

  struct Reduced {
    Value* remainder;
    Value* count;  // its low bits hold the number of periods, plus the bias
  };

  // Adding a number whose last place is 1 rounds to an integer, and leaves that in the low bits.
  Reduced reduce(Value* x, std::span<const double> period, int bias) const {
    Value* shifter = real(std::ldexp(1.5, format_.fraction_bits) + bias);
    Value* shifted = ir_.CreateFMA(x, real(1 / (period[0] + period[1])), shifter);
    Value* count = ir_.CreateFSub(shifted, shifter);
    for (const double part : period) x = ir_.CreateFMA(count, real(-part), x);
    return {x, bits(shifted)};
  }

  Value* patched(Value* rare, Value* result, llvm::function_ref<Value*()> patch) const {
    return lanes_.choose(
        rare, [&] { return LlvmValues{patch()}; }, [&] { return LlvmValues{result}; }, Lanes::Odds::Unlikely)[0];
  }

  // Easy lanes keep their own result, which must not depend on their neighbours.
  Value* unless(Value* hard, Value* result, llvm::function_ref<Value*()> library) const {
    return patched(any(hard), result, [&] { return ir_.CreateSelect(hard, library(), result); });
  }

  const Lanes& lanes_;
  llvm::IRBuilder<>& ir_;
  llvm::Type* type_;
  int width_;
  const Format& format_;
};

}  // namespace

Value* inline_math(const Lanes& lanes, Op op, llvm::ArrayRef<Value*> operands, llvm::function_ref<Value*()> library) {
  Value* x = operands[0];
  const Functions functions(lanes, x->getType());
  switch (op) {
    case Op::Exp:
      return functions.exp(x);
    case Op::Tanh:
      return functions.tanh(x);
    case Op::Log:
    case Op::Log2:
      return functions.log(x, op == Op::Log2);
    case Op::Sin:
    case Op::Cos:
      return functions.sine(x, op == Op::Cos, library);
    case Op::Pow:
      return x->getType()->getScalarType()->isFloatTy() ? functions.pow(x, operands[1], library) : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace qd::codegen

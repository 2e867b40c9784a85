#include "quadrants/codegen/gpu/math_library.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include <cmath>

#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

using ir::Op;
using llvm::Value;

// cmake/extract_math.cmake makes these, and gives the functions names that LLVM does not know, and so cannot rewrite.
alignas(4) constexpr unsigned char kNvptxBitcode[] = {
#include "math_nvptx.inc"
};
alignas(4) constexpr unsigned char kAmdgcnBitcode[] = {
#include "math_amdgcn.inc"
};

constexpr llvm::StringLiteral kPrefix = "qd_math_";

Value* call(llvm::IRBuilder<>& ir, std::string_view function, llvm::ArrayRef<Value*> operands) {
  llvm::Type* real = operands[0]->getType();
  const llvm::SmallVector<llvm::Type*, 2> params(operands.size(), real);
  const std::string name = fmt::format("{}{}_f{}", kPrefix.data(), function, real->getScalarSizeInBits());
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  return ir.CreateCall(module.getOrInsertFunction(name, llvm::FunctionType::get(real, params, false)), operands);
}

}  // namespace

// OpenCL lets its library flush f32 subnormals, and libclc has a few more faults at the edges.
Value* call_math_library(llvm::IRBuilder<>& ir, Op op, Type type, llvm::ArrayRef<Value*> operands) {
  Value* x = operands[0];
  const auto real = [&](double number) { return llvm::ConstantFP::get(x->getType(), number); };
  if (op == Op::Rem) {
    const auto wide = [&](Value* value) { return ir.CreateFPExt(value, ir.getDoubleTy()); };
    return ir.CreateFPTrunc(call(ir, "fmod", {wide(x), wide(operands[1])}), x->getType());
  }
  if (op == Op::Exp && type == Type::F32) {
    // Adding 32 is exact here.
    Value* is_low = ir.CreateFCmpOLT(x, real(-80));
    Value* power = call(ir, "exp", {ir.CreateSelect(is_low, ir.CreateFAdd(x, real(32)), x)});
    return ir.CreateSelect(is_low, ir.CreateFMul(power, real(static_cast<float>(std::exp(-32.0)))), power);
  }
  if (op == Op::Pow && type == Type::F64) {
    // All exponents from here on give the same, and far larger ones overflow inside the function.
    Value* y = operands[1];
    Value* is_huge = ir.CreateFCmpOGT(ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, y), real(0x1p64));
    return call(ir, "pow", {x, ir.CreateSelect(is_huge, ir.CreateCopySign(real(0x1p64), y), y)});
  }
  Value* result = call(ir, info(op).name, operands);
  const bool is_odd = op == Op::Sin || op == Op::Tan || op == Op::Asin;
  return is_odd && type == Type::F64 ? ir.CreateSelect(ir.CreateFCmpOEQ(x, real(0)), x, result) : result;
}

void link_math_library(llvm::Module& module, GpuVendor vendor) {
  const auto is_math = [](const llvm::Function& function) { return function.getName().starts_with(kPrefix); };
  if (llvm::none_of(module, is_math)) return;
  const llvm::StringRef bitcode = vendor == GpuVendor::Nvidia ? llvm::toStringRef(llvm::ArrayRef(kNvptxBitcode))
                                                              : llvm::toStringRef(llvm::ArrayRef(kAmdgcnBitcode));
  auto library = llvm::getLazyBitcodeModule(llvm::MemoryBufferRef(bitcode, "math"), module.getContext());
  if (!library) throw InternalError(llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded)) {
    throw InternalError("cannot link the math library");
  }
  for (llvm::Function& function : llvm::make_filter_range(module, is_math)) {
    function.setLinkage(llvm::Function::InternalLinkage);
    function.removeFnAttr("target-features");
    function.removeFnAttr("frame-pointer");
  }
}

}  // namespace qd::codegen

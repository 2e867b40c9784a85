#include "quadrants/codegen/gpu/math_library.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

// cmake/extract_math.cmake makes these, and gives the functions names that LLVM does not know, and so cannot rewrite.
alignas(4) constexpr unsigned char kNvptxBitcode[] = {
#include "math_nvptx.inc"
};
alignas(4) constexpr unsigned char kAmdgcnBitcode[] = {
#include "math_amdgcn.inc"
};

constexpr llvm::StringLiteral kPrefix = "qd_math_";

}  // namespace

llvm::Value* call_math_library(llvm::IRBuilder<>& ir, ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands) {
  llvm::Type* real = operands[0]->getType();
  const llvm::SmallVector<llvm::Type*, 2> params(operands.size(), real);
  const std::string name =
      fmt::format("{}{}_{}", kPrefix.data(), op == ir::Op::Rem ? "fmod" : info(op).name, name_of(type));
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  return ir.CreateCall(module.getOrInsertFunction(name, llvm::FunctionType::get(real, params, false)), operands);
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

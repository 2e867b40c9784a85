#include "quadrants/codegen/cpu/cpu_function.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include "quadrants/core/error.h"

namespace qd::codegen {

using llvm::Value;

namespace {

llvm::Function* create_function(llvm::Module& module, const std::string& name, llvm::ArrayRef<llvm::Type*> extra) {
  llvm::LLVMContext& context = module.getContext();
  llvm::SmallVector<llvm::Type*, 6> params{llvm::PointerType::get(context, 0)};
  params.append(extra.begin(), extra.end());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), params, false),
                                          llvm::Function::ExternalLinkage, name, module);
  function->setVisibility(llvm::Function::HiddenVisibility);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("probe-stack", "inline-asm");
  // Without these, LLVM splits 512-bit vectors in two, in calls as well.
  function->addFnAttr("prefer-vector-width", "512");
  function->addFnAttr("min-legal-vector-width", "512");
  return function;
}

}  // namespace

CpuFunction::CpuFunction(llvm::Module& module, KernelState& kernel, const std::string& name, const CpuOptions& options,
                         llvm::ArrayRef<llvm::Type*> extra_params)
    : kernel(kernel),
      level(options.level),
      function(create_function(module, name, extra_params)),
      ir(llvm::BasicBlock::Create(module.getContext(), "", function)),
      scalar(ir, 1, {level.has_fma, level.has_gather, level.has_mask_registers}),
      serial(kernel, scalar, uniform, *this) {
  // The entry block is kept for stack slots and load_once.
  llvm::BasicBlock* start = scalar.new_block();
  ir.CreateBr(start);
  ir.SetInsertPoint(start);
}

Value* CpuFunction::load_once(llvm::Type* type, Value* address, int64_t offset) {
  Value*& value = loaded_[{type, address, offset}];
  if (value) return value;
  const llvm::IRBuilderBase::InsertPointGuard guard(ir);
  ir.SetInsertPoint(function->getEntryBlock().getTerminator());
  llvm::LoadInst* load = ir.CreateLoad(type, scalar.advance(address, offset));
  load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir.getContext(), {}));
  return value = load;
}

Value* CpuFunction::argument(uint32_t slot, llvm::Type* type) {
  Value* arguments = load_once(ir.getPtrTy(), function->getArg(0), offsetof(abi::Launch, arguments));
  return load_once(type, arguments, int64_t{slot} * 8);
}

Value* CpuFunction::base_address(ir::ArrayId array) {
  const ir::Array& of = kernel.function.arrays[array];
  if (of.space == ir::Space::Argument) return argument(of.slot, ir.getPtrTy());
  return scalar.advance(load_once(ir.getPtrTy(), function->getArg(0), offsetof(abi::Launch, frame)), of.slot);
}

void CpuFunction::reduce(ir::Value /*node*/, Value* /*value*/) { throw InternalError("a reduction in a serial task"); }

llvm::CallInst* CpuFunction::call(const std::string& name, llvm::Type* result, llvm::ArrayRef<Value*> operands) {
  llvm::SmallVector<llvm::Type*, 4> types;
  for (Value* operand : operands) types.push_back(operand->getType());
  llvm::FunctionCallee callee =
      function->getParent()->getOrInsertFunction(name, llvm::FunctionType::get(result, types, false));
  // Calls then go straight through the import slot.
  llvm::cast<llvm::Function>(callee.getCallee())->addFnAttr(llvm::Attribute::NonLazyBind);
  llvm::CallInst* call = ir.CreateCall(callee, operands);
  call->setDoesNotThrow();
  return call;
}

llvm::CallInst* CpuFunction::call_runtime(const char* name, LlvmValues operands) {
  operands.insert(operands.begin(), function->getArg(0));
  return call(name, ir.getVoidTy(), operands);
}

// Scalars go through the vector function too, so that a result never depends on the number of lanes.
Value* CpuFunction::math(ir::Op op, Type type, llvm::ArrayRef<Value*> operands) {
  const int native = level.register_bits / bits_of(type);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(operands[0]->getType());
  const int count = vector ? static_cast<int>(vector->getNumElements()) : 1;
  const std::string name = fmt::format("Sleef_{}{}{}_{}{}", info(op).name, type == Type::F32 ? 'f' : 'd', native,
                                       op == ir::Op::Exp || op == ir::Op::Pow ? "u10" : "u35", level.sleef_suffix);
  LlvmValues parts;
  for (int first = 0; first < count; first += native) {
    // Spare lanes repeat real ones: arbitrary values could take the function's slow path.
    llvm::SmallVector<int, 16> picked;
    for (int lane = 0; lane < native; ++lane) picked.push_back(first + lane % count);
    LlvmValues pieces;
    for (Value* operand : operands) {
      pieces.push_back(vector ? ir.CreateShuffleVector(operand, picked) : ir.CreateVectorSplat(native, operand));
    }
    llvm::CallInst* part = call(name, pieces[0]->getType(), pieces);
    part->setDoesNotAccessMemory();
    part->addFnAttr(llvm::Attribute::WillReturn);
    parts.push_back(part);
  }
  return vector ? scalar.slice(scalar.concat(parts), 0, count) : ir.CreateExtractElement(parts[0], uint64_t{0});
}

void CpuFunction::report(uint32_t site, llvm::ArrayRef<Value*> words) {
  llvm::Type* buffer = llvm::ArrayType::get(ir.getInt64Ty(), words.size());
  if (!words_) words_ = llvm::cast<llvm::AllocaInst>(scalar.stack_slot(buffer));
  if (words_->getAllocatedType()->getArrayNumElements() < words.size()) words_->setAllocatedType(buffer);
  for (size_t i = 0; i < words.size(); ++i) scalar.store(words[i], words_, static_cast<int64_t>(8 * i));
  call_runtime(abi::kReport, {ir.getInt32(site), words_});
}

Value* CpuFunction::should_stop() {
  Value* flag = scalar.advance(function->getArg(0), offsetof(abi::Launch, stop));
  return ir.CreateIsNotNull(ir.CreateLoad(ir.getInt32Ty(), flag, true));
}

}  // namespace qd::codegen

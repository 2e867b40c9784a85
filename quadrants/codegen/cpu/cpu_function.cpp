#include "quadrants/codegen/cpu/cpu_function.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "quadrants/codegen/cpu/vector_math.h"
#include "quadrants/codegen/llvm/narrow_floats.h"
#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/error.h"

namespace qd::codegen {

using llvm::Value;

namespace {

constexpr float kMaxUnpolledCycles = 1e5F;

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
      scalar(ir, 1, {level.has_fma, level.has_gather, level.has_mask_registers, level.register_bits}),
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

// Whole vectors of rounds run here, and the scalar loop takes the rest unless the last vector is masked.
bool CpuFunction::run_ahead(ir::Value loop, Value*& counter, llvm::MutableArrayRef<Value*> carried) {
  const auto found = vector_loops.find(loop);
  if (found == vector_loops.end()) return false;
  const auto& [count, masked, combines] = found->second;
  kernel.note({Remark::Kind::Lanes, loop, {}, count});
  const ir::Function& f = kernel.function;
  const ir::Region& body = f.region(loop);
  const Lanes lanes(ir, count, scalar.can);
  const Arithmetic math(lanes, *this);
  const ir::LaneShapes shapes(f, loop);
  BodyEmitter emitter(kernel, lanes, shapes, *this);
  const auto type = [&](size_t i) { return f.type_of(body.params[i + 1]); };
  const auto total_type = [&](size_t i) {
    return type(i) == Type::F32 ? accumulator_type(combines[i], type(i)) : type(i);
  };

  // The state starts with an index. Counts of rounds are unsigned, since they may exceed an i32.
  const auto run_vector = [&](const LlvmValues& state, Value* end) {
    Value* left = ir.CreateSub(end, state[0]);
    Value* mask = masked ? lanes.to_mask(ir.CreateICmpSLT(lanes.ramp(ir.getInt32(0), 1), lanes.splat(left))) : nullptr;
    emitter.values.set(body.params[0], state[0]);
    for (size_t i = 0; i < carried.size(); ++i) emitter.values.set_plain(body.params[i + 1], state[i + 1]);
    poll(loop);
    emitter.emit(body.nodes, mask);
    Value* index = ir.CreateAdd(state[0], ir.getInt32(count), "", false, !masked);
    LlvmValues next{masked ? ir.CreateICmpUGT(left, ir.getInt32(count)) : ir.CreateICmpNE(index, end), index};
    for (size_t i = 0; i < carried.size(); ++i)
      next.push_back(lanes.blend(mask, emitter.values.plain(body.yields[i + 1], true), state[i + 1]));
    return next;
  };
  Value* end = ir.CreateBinaryIntrinsic(llvm::Intrinsic::smax, counter, serial.values.held(f.operand(loop, 1)));
  if (!masked) end = ir.CreateAdd(counter, ir.CreateAnd(ir.CreateSub(end, counter), ir.getInt32(-count)));
  // Blocks keep a long sum accurate.
  const auto run_block = [&](const LlvmValues& state) {
    Value* length = ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, ir.CreateSub(end, state[0]),
                                             ir.getInt32(ir::kSumBlock * count));
    Value* block_end = ir.CreateAdd(state[0], length);
    LlvmValues partials{state[0]};
    for (size_t i = 0; i < carried.size(); ++i)
      partials.push_back(lanes.splat(lanes.constant(identity_of(combines[i], type(i)))));
    partials = lanes.repeat(partials, [&](const LlvmValues& each) { return run_vector(each, block_end); });
    LlvmValues next{ir.CreateICmpNE(block_end, end), block_end};
    for (size_t i = 0; i < carried.size(); ++i) {
      Value* block = math.cast(math.across_lanes(combines[i], type(i), partials[i + 1]), type(i), total_type(i));
      next.push_back(math.combine(combines[i], total_type(i), state[i + 1], block));
    }
    return next;
  };
  const auto run = [&] {
    LlvmValues state{counter};
    for (size_t i = 0; i < carried.size(); ++i) state.push_back(math.cast(carried[i], type(i), total_type(i)));
    state = lanes.repeat(state, run_block);
    LlvmValues totals;
    for (size_t i = 0; i < carried.size(); ++i) totals.push_back(math.cast(state[i + 1], total_type(i), type(i)));
    return totals;
  };
  const LlvmValues totals = scalar.choose(ir.CreateICmpNE(counter, end), run, [&] { return LlvmValues(carried); });
  std::ranges::copy(totals, carried.begin());
  counter = end;
  return masked;
}

Value* CpuFunction::call_pure(const std::string& name, llvm::ArrayRef<Value*> operands) {
  llvm::CallInst* result = call(name, operands[0]->getType(), operands);
  result->setDoesNotAccessMemory();
  result->addFnAttr(llvm::Attribute::WillReturn);
  result->addFnAttr(llvm::Attribute::NoBuiltin);
  return result;
}

Value* CpuFunction::c_library_math(ir::Op op, Type type, llvm::ArrayRef<Value*> operands) {
  const std::string name = fmt::format("{}{}", info(op).name, type == Type::F32 ? "f" : "");
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(operands[0]->getType());
  if (!vector) return call_pure(name, operands);
  Value* result = operands[0];
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    LlvmValues scalars;
    for (Value* operand : operands) scalars.push_back(ir.CreateExtractElement(operand, lane));
    result = ir.CreateInsertElement(result, call_pure(name, scalars), lane);
  }
  return result;
}

Value* CpuFunction::sleef_math(ir::Op op, Type type, llvm::ArrayRef<Value*> operands) {
  const int native = level.register_bits / bits_of(type);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(operands[0]->getType());
  const int count = vector ? static_cast<int>(vector->getNumElements()) : 1;
  // The plain forms of these choose how to reduce all the angles by the largest, so a lane would depend on the others.
  const bool is_periodic = op == ir::Op::Sin || op == ir::Op::Cos || op == ir::Op::Tan;
  const std::string_view form = !is_periodic ? "" : level.has_fma ? "finz_" : "cinz_";
  const std::string name =
      fmt::format("Sleef_{}{}{}{}_{}{}", form, info(op).name, type == Type::F32 ? 'f' : 'd', native,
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
    parts.push_back(call_pure(name, pieces));
  }
  return vector ? scalar.slice(scalar.concat(parts), 0, count) : ir.CreateExtractElement(parts[0], uint64_t{0});
}

Value* CpuFunction::math(ir::Op op, Type type, llvm::ArrayRef<Value*> operands) {
  if (op == ir::Op::Rem) return ir.CreateFRem(operands[0], operands[1]);
  if (op == ir::Op::Rsqrt) return Arithmetic(scalar, *this).exact_rsqrt(operands[0]);
  const bool is_vector = operands[0]->getType()->isVectorTy();
  if (scalar_math && !is_vector) return c_library_math(op, type, operands);
  const auto library = [&] { return sleef_math(op, type, operands); };
  if (Value* inlined = level.has_fma ? inline_math(scalar, op, operands, library) : nullptr) return inlined;
  Value* result = library();
  if (type != Type::F64 || (op != ir::Op::Exp && op != ir::Op::Pow)) return result;
  // These two overflow a little too early.
  Value* magnitude = ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, result);
  Value* infinite = ir.CreateFCmpOEQ(magnitude, llvm::ConstantFP::getInfinity(result->getType()));
  const auto redo = [&] { return LlvmValues{ir.CreateSelect(infinite, c_library_math(op, type, operands), result)}; };
  return scalar.choose(
      is_vector ? ir.CreateOrReduce(infinite) : infinite, redo, [&] { return LlvmValues{result}; },
      Lanes::Odds::Unlikely)[0];
}

Value* CpuFunction::convert(Value* value, Type from, Type to) {
  return level.has_f16c ? convert_half(ir, value, from, to) : nullptr;
}

Value* CpuFunction::block_operation(ir::Value /*node*/) { throw InternalError("a block operation on the CPU"); }

// The runtime tells the two apart by the site.
void CpuFunction::fail_if(Value* failing, ir::Value check, llvm::function_ref<LlvmValues()> words) {
  scalar.exit_if(failing, [&] {
    print(kernel.function[check].imm, words());
    leave();
  });
}

void CpuFunction::print(uint32_t site, llvm::ArrayRef<Value*> words) {
  llvm::Type* buffer = llvm::ArrayType::get(ir.getInt64Ty(), words.size());
  if (!words_) words_ = llvm::cast<llvm::AllocaInst>(scalar.stack_slot(buffer));
  if (words_->getAllocatedType()->getArrayNumElements() < words.size()) words_->setAllocatedType(buffer);
  for (size_t i = 0; i < words.size(); ++i) scalar.store(words[i], words_, static_cast<int64_t>(8 * i));
  call_runtime(abi::kReport, {ir.getInt32(site), words_});
}

void CpuFunction::poll(ir::Value loop) {
  const ir::Function& f = kernel.function;
  const auto trips = static_cast<float>(kernel.ranges.most_trips(loop));
  if (trips < kMaxUnpolledCycles && trips * (ir::cost_of(f, f.region(loop)).cycles + 1) < kMaxUnpolledCycles) return;
  Value* flag = scalar.advance(function->getArg(0), offsetof(abi::Launch, stop));
  scalar.exit_if(ir.CreateIsNotNull(ir.CreateLoad(ir.getInt32Ty(), flag, true)), [&] { leave(); });
}

}  // namespace qd::codegen

#pragma once

#include <map>

#include "quadrants/codegen/cpu/lane_plan.h"
#include "quadrants/codegen/llvm/body_emitter.h"

namespace qd::codegen {

// An LLVM function whose first parameter is the abi::Launch, as the target of serial code.
class CpuFunction : public TaskTarget {
 public:
  // `extra_params` follow the launch.
  CpuFunction(llvm::Module& module, KernelState& kernel, const std::string& name, const CpuOptions& options,
              llvm::ArrayRef<llvm::Type*> extra_params = {});

  llvm::Value* argument(uint32_t slot, llvm::Type* type) override;
  llvm::Value* base_address(ir::ArrayId array) override;
  llvm::Value* is_exclusive(ir::Op /*op*/) override { return ir.getTrue(); }
  void reduce(ir::Value node, llvm::Value* value) override;
  bool run_ahead(ir::Value loop, llvm::Value*& counter, llvm::MutableArrayRef<llvm::Value*> carried) override;
  llvm::Value* math(ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands) override;
  llvm::Value* convert(llvm::Value* value, Type from, Type to) override;
  llvm::Value* block_operation(ir::Value node) override;
  void print(uint32_t site, llvm::ArrayRef<llvm::Value*> words) override;
  void fail_if(llvm::Value* failing, ir::Value check, llvm::function_ref<LlvmValues()> words) override;
  void poll(ir::Value loop) override;

  void leave() { ir.CreateRetVoid(); }
  // Calls a function of the runtime, with the launch and then `operands`.
  llvm::CallInst* call_runtime(const char* name, LlvmValues operands);
  // Loads, on entry to the function, what does not change while it runs.
  llvm::Value* load_once(llvm::Type* type, llvm::Value* address, int64_t offset);

  KernelState& kernel;
  const CpuLevel level;
  llvm::Function* const function;
  llvm::IRBuilder<> ir;
  const Lanes scalar;
  const ir::LaneShapes uniform;
  BodyEmitter serial;
  VectorLoops vector_loops;
  // The C library is faster for one value. In a parallel loop, though, a result must not depend on the lanes.
  bool scalar_math = false;

 private:
  llvm::Value* call_pure(const std::string& name, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* c_library_math(ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* sleef_math(ir::Op op, Type type, llvm::ArrayRef<llvm::Value*> operands);
  llvm::CallInst* call(const std::string& name, llvm::Type* result, llvm::ArrayRef<llvm::Value*> operands);

  std::map<std::tuple<llvm::Type*, llvm::Value*, int64_t>, llvm::Value*> loaded_;
  llvm::AllocaInst* words_ = nullptr;
};

}  // namespace qd::codegen

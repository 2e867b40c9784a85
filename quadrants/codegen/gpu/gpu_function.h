#pragma once

#include <map>
#include <set>

#include "quadrants/codegen/gpu/compile.h"
#include "quadrants/codegen/gpu/vendor.h"
#include "quadrants/codegen/llvm/value_table.h"
#include "quadrants/core/artifact/gpu_abi.h"

namespace qd::codegen {

// What the tasks of one kernel share.
struct GpuModule {
  llvm::Module& module;
  KernelState& kernel;
  const Vendor& vendor;
  const GpuOptions& options;
  std::vector<bool> has_barriers;  // by control node
  uint32_t frame_bytes;
  uint32_t branch = 0;  // of the current task, if others may run beside it
};

// A kernel function while it is emitted. Its parameters and its shared memory are whatever the code has asked for.
class GpuFunction {
 public:
  GpuFunction(GpuModule& gpu, uint32_t block_size);

  llvm::Value* argument(uint32_t slot, llvm::Type* type);
  llvm::Value* pointer(uint32_t slot);
  llvm::Value* pointer(abi::GpuSlot slot) { return pointer(slot_of(slot)); }
  llvm::Value* number(abi::GpuSlot slot, llvm::Type* type) { return argument(slot_of(slot), type); }
  // Of a member of abi::GpuControl.
  llvm::Value* control(size_t offset) { return scalar.advance(pointer(abi::GpuSlot::Control), offset); }
  llvm::Value* allocate_shared(int64_t bytes);

  // An i32 that other threads write. Within `scope` the load sees their latest write, and beyond it may.
  llvm::Value* load_flag(llvm::Value* address, Scope scope);
  void store_flag(llvm::Value* value, llvm::Value* address);
  // Returns the old value.
  llvm::Value* update(llvm::AtomicRMWInst::BinOp how, llvm::Value* address, llvm::Value* value);
  void fence(Scope scope);

  // Gives the function its name and parameters. `task` tells how it uses each array.
  GpuTask finish(const std::string& name, const ir::Region& task);

  GpuModule& gpu;
  const uint32_t block_size;
  llvm::IRBuilder<> ir;
  const Lanes scalar;
  llvm::Value* const thread;

 private:
  uint32_t slot_of(abi::GpuSlot slot) const { return gpu.kernel.function.argument_slots + static_cast<uint32_t>(slot); }
  llvm::Value* stand_in(uint32_t slot, llvm::Type* type);
  // The base addresses of the global memory that the task's wanted accesses may touch.
  std::set<const llvm::Value*> arrays_in(const ir::Region& task, llvm::function_ref<bool(ir::Value)> is_wanted) const;
  void annotate_accesses(const ir::Region& task);
  void read_arguments_from_memory();

  llvm::Function* const draft_;
  std::map<uint32_t, llvm::Instruction*> stand_ins_;  // for parameters, by slot
  int64_t shared_bytes_ = 0;
};

}  // namespace qd::codegen

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "quadrants/codegen/gpu/vendor.h"

namespace qd::codegen {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

class Nvptx : public Vendor {
  MachineSpec machine(const GpuTarget& target) const override {
    return {"nvptx64-nvidia-cuda", std::string(target.name), "+ptx" + std::to_string(target.ptx_version)};
  }

  void mark_as_kernel(llvm::Function& function, uint32_t block_size) const override {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.maxntid", std::to_string(block_size));
  }

  Value* thread_index(Builder& ir) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  }
  Value* block_index(Builder& ir) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
  }

  llvm::SyncScope::ID scope(llvm::LLVMContext& context, Scope scope) const override {
    return context.getOrInsertSyncScopeID(scope == Scope::Block ? "block" : "device");
  }

  void barrier(Builder& ir) const override {
    ir.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir.getInt32(0)});
  }

  bool has_voting_barrier() const override { return true; }
  Value* barrier_any(Builder& ir, Value* predicate) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_red_or_aligned_all, {ir.getInt32(0), predicate});
  }

  Value* shuffle_xor(Builder& ir, Value* word, int distance) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_shfl_sync_bfly_i32,
                              {ir.getInt32(~0U), word, ir.getInt32(distance), ir.getInt32(31)});
  }

  Value* rsqrt(Builder& ir, Value* value) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_rsqrt_approx_f, {value});
  }
};

}  // namespace

const Vendor& nvptx() {
  static const Nvptx vendor;
  return vendor;
}

}  // namespace qd::codegen

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "quadrants/codegen/gpu/vendor.h"
#include "quadrants/codegen/llvm/narrow_floats.h"

namespace qd::codegen {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

bool converts_fp8(const GpuTarget& target, Type type) {
  return target.capability >= 89 && (type == Type::F8E4M3FN || type == Type::F8E5M2);
}

Value* mask_of(llvm::IRBuilder<>& ir, Value* members) { return ir.CreateTrunc(members, ir.getInt32Ty()); }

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

  Value* barrier_count(Builder& ir, Value* predicate) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_red_popc_aligned_all, {ir.getInt32(0), predicate});
  }

  int subgroup_size() const override { return 32; }

  // The last operand holds the bits of the source that come from this thread's own lane, and the highest source.
  Value* shuffle(Builder& ir, const GpuTarget& /*target*/, Value* members, Value* word, Value* lane,
                 int width) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_shfl_sync_idx_i32,
                              {mask_of(ir, members), word, lane, ir.getInt32((32 - std::min(width, 32)) << 8 | 31)});
  }

  Value* ballot(Builder& ir, Value* members, Value* predicate) const override {
    return ir.CreateZExt(ir.CreateIntrinsic(Intrinsic::nvvm_vote_ballot_sync, {mask_of(ir, members), predicate}),
                         ir.getInt64Ty());
  }

  Value* active_lanes(Builder& ir) const override {
    return ir.CreateZExt(ir.CreateIntrinsic(Intrinsic::nvvm_activemask, {}), ir.getInt64Ty());
  }

  void subgroup_barrier(Builder& ir, Value* members) const override {
    ir.CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {mask_of(ir, members)});
  }

  Value* shuffle_xor(Builder& ir, Value* word, int distance) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_shfl_sync_bfly_i32,
                              {ir.getInt32(~0U), word, ir.getInt32(distance), ir.getInt32(31)});
  }

  Value* rsqrt(Builder& ir, Value* value) const override {
    return ir.CreateIntrinsic(Intrinsic::nvvm_rsqrt_approx_f, {value});
  }

  // FP8 converts in pairs, of which the low one is used.
  Value* widen(Builder& ir, const GpuTarget& target, Value* value, Type from) const override {
    if (from == Type::F16) return convert_half(ir, value, from, Type::F32);
    if (!converts_fp8(target, from)) return nullptr;
    const auto id = from == Type::F8E5M2 ? Intrinsic::nvvm_e5m2x2_to_f16x2_rn : Intrinsic::nvvm_e4m3x2_to_f16x2_rn;
    Value* pair = ir.CreateIntrinsic(id, {ir.CreateZExt(value, ir.getInt16Ty())});
    return ir.CreateFPExt(ir.CreateExtractElement(pair, uint64_t{0}), ir.getFloatTy());
  }

  Value* narrow(Builder& ir, const GpuTarget& target, Value* value, Type to) const override {
    if (to == Type::F16) return convert_half(ir, value, Type::F32, to);
    if (to == Type::BF16 && target.capability >= 80) {
      return ir.CreateBitCast(ir.CreateIntrinsic(Intrinsic::nvvm_f2bf16_rn, {value}), ir.getInt16Ty());
    }
    if (!converts_fp8(target, to)) return nullptr;
    const auto id = to == Type::F8E5M2 ? Intrinsic::nvvm_ff_to_e5m2x2_rn : Intrinsic::nvvm_ff_to_e4m3x2_rn;
    return ir.CreateTrunc(ir.CreateIntrinsic(id, {llvm::ConstantFP::getZero(ir.getFloatTy()), value}), ir.getInt8Ty());
  }
};

}  // namespace

const Vendor& nvptx() {
  static const Nvptx vendor;
  return vendor;
}

}  // namespace qd::codegen

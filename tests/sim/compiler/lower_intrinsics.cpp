#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/passes.h"
#include "compiler/wave_order.h"
#include "machine/hooks.h"

namespace qd::sim {
namespace {

namespace id = llvm::Intrinsic;

// Generic intrinsics that mean the same on the host. Those that a GPU approximates or cannot compile, such as pow and
// sin, are left out on purpose.
bool is_portable(const llvm::Function& intrinsic, Vendor vendor) {
  static constexpr id::ID kExact[] = {
      // clang-format off
      id::abs, id::smax, id::smin, id::umax, id::umin, id::scmp, id::ucmp, id::ctlz, id::cttz, id::ctpop, id::bswap,
      id::bitreverse, id::fshl, id::fshr, id::sadd_sat, id::ssub_sat, id::uadd_sat, id::usub_sat,
      id::sadd_with_overflow, id::ssub_with_overflow, id::smul_with_overflow, id::uadd_with_overflow,
      id::usub_with_overflow, id::umul_with_overflow, id::fma, id::sqrt, id::fabs, id::copysign, id::floor, id::ceil,
      id::trunc, id::rint, id::nearbyint, id::round, id::roundeven, id::ldexp, id::frexp, id::minnum, id::maxnum,
      id::minimum, id::maximum, id::minimumnum, id::maximumnum, id::is_fpclass, id::canonicalize, id::fptosi_sat,
      id::fptoui_sat, id::memcpy, id::memmove, id::memset, id::expect, id::ptrmask, id::vector_reduce_and,
      id::vector_reduce_or, id::vector_reduce_xor, id::vector_reduce_add, id::vector_reduce_mul, id::vector_reduce_smax,
      id::vector_reduce_smin, id::vector_reduce_umax, id::vector_reduce_umin, id::vector_reduce_fadd,
      id::vector_reduce_fmul, id::readcyclecounter,
      // clang-format on
  };
  static constexpr id::ID kAmdF32[] = {id::exp, id::exp2, id::log, id::log2};
  return llvm::is_contained(kExact, intrinsic.getIntrinsicID()) ||
         (vendor == Vendor::kAmd && intrinsic.getReturnType()->getScalarType()->isFloatTy() &&
          llvm::is_contained(kAmdF32, intrinsic.getIntrinsicID()));
}

bool is_wave_collective(const llvm::Function& function) {
  static constexpr id::ID kCollectives[] = {id::amdgcn_wave_barrier, id::amdgcn_ds_bpermute, id::amdgcn_ballot,
                                            id::amdgcn_readfirstlane, id::amdgcn_readlane};
  return llvm::is_contained(kCollectives, function.getIntrinsicID());
}

// Each method gives a word or a value of the call's own type, or null for an intrinsic that it does not know.
class Lowering {
 public:
  Lowering(llvm::CallInst& call, uint64_t site) : builder_(&call), call_(call), site_(builder_.getInt64(site)) {}

  void replace(Vendor vendor) {
    llvm::Value* result = generic();
    if (!result) result = vendor == Vendor::kCuda ? nvptx() : amdgpu();
    if (!result) throw Unsupported{"the intrinsic " + call_.getCalledFunction()->getName().str()};
    if (!call_.use_empty()) {
      llvm::Type* type = call_.getType();
      call_.replaceAllUsesWith(result->getType() == type ? result : from_word(builder_, result, type));
    }
    call_.eraseFromParent();
  }

 private:
  llvm::Value* operand(unsigned index) { return call_.getArgOperand(index); }

  llvm::Value* generic() {
    switch (call_.getIntrinsicID()) {
      case id::trap:
        return call_hook(builder_, hooks::trap);
      case id::fmuladd:
        return builder_.CreateFMA(operand(0), operand(1), operand(2));
      case id::readsteadycounter:
        return builder_.CreateIntrinsic(id::readcyclecounter, {});
      case id::assume:
      case id::lifetime_start:
      case id::lifetime_end:
      case id::experimental_noalias_scope_decl:
      case id::sideeffect:
      case id::donothing:
        return builder_.getInt64(0);
      default:
        return nullptr;
    }
  }

  llvm::Value* nvptx() {
    switch (call_.getIntrinsicID()) {
      case id::nvvm_read_ptx_sreg_tid_x:
        return call_hook(builder_, hooks::thread_index);
      case id::nvvm_read_ptx_sreg_ctaid_x:
        return call_hook(builder_, hooks::block_index);
      case id::nvvm_read_ptx_sreg_ntid_x:
        return call_hook(builder_, hooks::block_size);
      case id::nvvm_read_ptx_sreg_nctaid_x:
        return call_hook(builder_, hooks::grid_size);
      case id::nvvm_read_ptx_sreg_laneid:
        return call_hook(builder_, hooks::lane_index);
      case id::nvvm_barrier_cta_sync_aligned_all:
        return barrier(builder_.getFalse());
      case id::nvvm_barrier_cta_red_popc_aligned_all:
        return barrier(operand(1));
      case id::nvvm_barrier_cta_red_or_aligned_all:
        return builder_.CreateIsNotNull(barrier(operand(1)));
      case id::nvvm_barrier_cta_red_and_aligned_all:
        return builder_.CreateIsNull(barrier(builder_.CreateNot(operand(1))));
      case id::nvvm_shfl_sync_idx_i32:
        return call_hook(builder_, hooks::shuffle_index, operand(0), operand(1), operand(2), operand(3));
      case id::nvvm_shfl_sync_bfly_i32:
        return call_hook(builder_, hooks::shuffle_butterfly, operand(0), operand(1), operand(2), operand(3));
      case id::nvvm_vote_ballot_sync:
        return call_hook(builder_, hooks::ballot, operand(0), operand(1));
      case id::nvvm_bar_warp_sync:
        return call_hook(builder_, hooks::converge, operand(0));
      case id::nvvm_activemask:
        return call_hook(builder_, hooks::active_lanes, site_);
      case id::nvvm_rsqrt_approx_f:
        return reciprocal_root(operand(0));
      default:
        return nullptr;
    }
  }

  llvm::Value* amdgpu() {
    switch (call_.getIntrinsicID()) {
      case id::amdgcn_workitem_id_x:
        return call_hook(builder_, hooks::thread_index);
      case id::amdgcn_workgroup_id_x:
        return call_hook(builder_, hooks::block_index);
      case id::amdgcn_s_barrier:
        return barrier(builder_.getFalse());
      case id::amdgcn_wave_barrier:
        return call_hook(builder_, hooks::converge, site_);
      case id::amdgcn_ds_bpermute:
        return call_hook(builder_, hooks::permute, site_, operand(0), operand(1));
      case id::amdgcn_ballot:
        return call_.getType()->isIntegerTy(64) ? call_hook(builder_, hooks::ballot, site_, operand(0)) : nullptr;
      case id::amdgcn_readfirstlane:
        return call_hook(builder_, hooks::read_first_lane, site_, operand(0));
      case id::amdgcn_readlane:
        return call_hook(builder_, hooks::read_lane, site_, operand(0), operand(1));
      case id::amdgcn_mbcnt_lo:
        return call_hook(builder_, hooks::count_lower_lanes_low, operand(0), operand(1));
      case id::amdgcn_mbcnt_hi:
        return call_hook(builder_, hooks::count_lower_lanes_high, operand(0), operand(1));
      case id::amdgcn_rsq:
        return amd_reciprocal_root();
      default:
        return nullptr;
    }
  }

  llvm::Value* barrier(llvm::Value* vote) { return call_hook(builder_, hooks::barrier, site_, vote); }

  llvm::Value* reciprocal_root(llvm::Value* value) {
    return builder_.CreateFDiv(llvm::ConstantFP::get(value->getType(), 1.0),
                               builder_.CreateUnaryIntrinsic(id::sqrt, value));
  }

  // v_rsq_f32 flushes a subnormal input, and v_rsq_f64 is only as precise as an f32.
  llvm::Value* amd_reciprocal_root() {
    llvm::Value* value = operand(0);
    llvm::Type* type = value->getType();
    if (type->isDoubleTy()) {
      return builder_.CreateAnd(builder_.CreateBitCast(reciprocal_root(value), builder_.getInt64Ty()), ~0ULL << 29);
    }
    if (!type->isFloatTy()) return nullptr;
    llvm::Value* zero = builder_.CreateCopySign(llvm::ConstantFP::getZero(type), value);
    return reciprocal_root(builder_.CreateSelect(builder_.createIsFPClass(value, llvm::fcSubnormal), zero, value));
  }

  llvm::IRBuilder<> builder_;
  llvm::CallInst& call_;
  llvm::Value* site_;
};

}  // namespace

void lower_intrinsics(llvm::Module& module, Vendor vendor) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (!call || !call->isInlineAsm()) continue;
      // check_module lets only the identity through.
      call->replaceAllUsesWith(call->getArgOperand(0));
      call->eraseFromParent();
    }
  }
  const auto places = order_collectives(module, is_wave_collective);
  llvm::SmallVector<llvm::Function*> intrinsics;
  for (llvm::Function& function : module) {
    if (function.isIntrinsic() && !is_portable(function, vendor)) intrinsics.push_back(&function);
  }
  uint64_t serial = 0;
  for (llvm::Function* intrinsic : intrinsics) {
    while (!intrinsic->use_empty()) {
      auto* call = llvm::cast<llvm::CallInst>(intrinsic->user_back());
      Lowering(*call, is_wave_collective(*intrinsic) ? places.lookup(call) : serial++).replace(vendor);
    }
    intrinsic->eraseFromParent();
  }
}

}  // namespace qd::sim

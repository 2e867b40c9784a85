#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

#include "quadrants/codegen/gpu/code_object.h"
#include "quadrants/codegen/gpu/vendor.h"
#include "quadrants/codegen/llvm/narrow_floats.h"

namespace qd::codegen {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// The same instructions mean the FNUZ formats on gfx942, and the OCP ones on later GPUs.
bool converts_fp8(const GpuTarget& target, Type type) {
  if (target.name == "gfx942") return type == Type::F8E4M3FNUZ || type == Type::F8E5M2FNUZ;
  return (target.name == "gfx950" || target.name.starts_with("gfx12")) &&
         (type == Type::F8E4M3FN || type == Type::F8E5M2);
}

// AMD's name for an FP8 with five bits of exponent.
bool is_bf8(Type type) { return type == Type::F8E5M2 || type == Type::F8E5M2FNUZ; }

class Amdgcn : public Vendor {
  // RDNA could also run 32 lanes, but the language promises 64 on any AMD GPU.
  MachineSpec machine(const GpuTarget& target) const override {
    return {"amdgcn-amd-amdhsa", std::string(target.name), "+wavefrontsize64"};
  }

  // LLVM's default, version 6, would need ROCm 6.3.
  void prepare(llvm::Module& module) const override {
    module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  }

  void mark_as_kernel(llvm::Function& function, uint32_t block_size) const override {
    function.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    function.setVisibility(llvm::Function::ProtectedVisibility);
    function.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", block_size));
    function.addFnAttr("uniform-work-group-size", "true");
    // Otherwise the runtime would fill in hidden arguments at each launch. Nothing that we emit reads one.
    for (const char* unused : {"implicitarg-ptr", "hostcall-ptr", "heap-ptr", "default-queue", "completion-action",
                               "multigrid-sync-arg", "queue-ptr", "dispatch-ptr", "dispatch-id", "workitem-id-y",
                               "workitem-id-z", "workgroup-id-y", "workgroup-id-z"}) {
      function.addFnAttr(fmt::format("amdgpu-no-{}", unused));
    }
  }

  std::string link(std::string code) const override { return link_code_object(code); }

  Value* thread_index(Builder& ir) const override { return ir.CreateIntrinsic(Intrinsic::amdgcn_workitem_id_x, {}); }
  Value* block_index(Builder& ir) const override { return ir.CreateIntrinsic(Intrinsic::amdgcn_workgroup_id_x, {}); }

  llvm::SyncScope::ID scope(llvm::LLVMContext& context, Scope scope) const override {
    return context.getOrInsertSyncScopeID(scope == Scope::Block ? "workgroup" : "agent");
  }

  // Without these promises LLVM emits a compare-and-swap loop. Subnormals never reach the instruction.
  void tune_atomic(llvm::AtomicRMWInst& atomic) const override {
    for (const char* promise :
         {"amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory", "amdgpu.ignore.denormal.mode"}) {
      atomic.setMetadata(promise, llvm::MDNode::get(atomic.getContext(), {}));
    }
  }

  void barrier(Builder& ir) const override {
    ir.CreateFence(llvm::AtomicOrdering::Release, scope(ir.getContext(), Scope::Block));
    ir.CreateIntrinsic(Intrinsic::amdgcn_s_barrier, {});
    ir.CreateFence(llvm::AtomicOrdering::Acquire, scope(ir.getContext(), Scope::Block));
  }

  Value* any_in_lockstep(Builder& ir, Value* predicate) const override {
    return ir.CreateIsNotNull(ballot(ir, nullptr, predicate));
  }

  // It makes no instruction, but LLVM can neither copy it nor send a path around it.
  void reconverge(Builder& ir) const override { ir.CreateIntrinsic(Intrinsic::sideeffect, {})->setConvergent(); }

  // On gfx11 this cannot cross from one half of a wave to the other.
  Value* shuffle_xor(Builder& ir, Value* word, int distance) const override {
    Value* lane = ir.CreateAnd(ir.CreateXor(thread_index(ir), distance), 63);
    return ir.CreateIntrinsic(Intrinsic::amdgcn_ds_bpermute, {ir.CreateShl(lane, 2), word});
  }

  int subgroup_size() const override { return 64; }

  Value* shuffle(Builder& ir, const GpuTarget& target, Value* /*members*/, Value* word, Value* lane,
                 int width) const override {
    if (width > 32 && target.name.starts_with("gfx11")) return nullptr;
    Value* source = ir.CreateOr(ir.CreateAnd(thread_index(ir), 64 - width), ir.CreateAnd(lane, width - 1));
    return ir.CreateIntrinsic(Intrinsic::amdgcn_ds_bpermute, {ir.CreateShl(source, 2), word});
  }

  Value* ballot(Builder& ir, Value* /*members*/, Value* predicate) const override {
    return ir.CreateIntrinsic(Intrinsic::amdgcn_ballot, {ir.getInt64Ty()}, {predicate});
  }

  Value* active_lanes(Builder& ir) const override { return ballot(ir, nullptr, ir.getTrue()); }

  void subgroup_barrier(Builder& ir, Value* /*members*/) const override {
    const llvm::SyncScope::ID wave = ir.getContext().getOrInsertSyncScopeID("wavefront");
    ir.CreateFence(llvm::AtomicOrdering::Release, wave);
    ir.CreateIntrinsic(Intrinsic::amdgcn_wave_barrier, {});
    ir.CreateFence(llvm::AtomicOrdering::Acquire, wave);
  }

  // The instruction takes a subnormal for zero.
  Value* rsqrt(Builder& ir, Value* value) const override {
    const auto real = [&](double number) { return llvm::ConstantFP::get(ir.getFloatTy(), number); };
    Value* tiny = ir.CreateFCmpOLT(value, real(0x1p-126));
    Value* root = ir.CreateUnaryIntrinsic(Intrinsic::amdgcn_rsq,
                                          ir.CreateFMul(value, ir.CreateSelect(tiny, real(0x1p24), real(1))));
    return ir.CreateFMul(root, ir.CreateSelect(tiny, real(0x1p12), real(1)));
  }

  Value* widen(Builder& ir, const GpuTarget& target, Value* value, Type from) const override {
    if (from == Type::F16) return convert_half(ir, value, from, Type::F32);
    if (!converts_fp8(target, from)) return nullptr;
    return ir.CreateIntrinsic(is_bf8(from) ? Intrinsic::amdgcn_cvt_f32_bf8 : Intrinsic::amdgcn_cvt_f32_fp8,
                              {ir.CreateZExt(value, ir.getInt32Ty()), ir.getInt32(0)});
  }

  Value* narrow(Builder& ir, const GpuTarget& target, Value* value, Type to) const override {
    // LLVM would merge the conversion with what comes before it: into v_fma_mixlo_f16 with an addend of +0, which loses
    // a product's -0, or into v_rcp_f16, which is not correctly rounded.
    // llvm.arithmetic.fence would do, but cannot be compiled for a value that is the same in all lanes.
    const auto apart = [&] {
      auto* type = llvm::FunctionType::get(value->getType(), {value->getType()}, false);
      llvm::CallInst* call = ir.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", false), {value});
      call->setDoesNotAccessMemory();
      call->setDoesNotThrow();
      call->addFnAttr(llvm::Attribute::WillReturn);
      return call;
    };
    if (to == Type::F16) return convert_half(ir, apart(), Type::F32, to);
    if (to == Type::BF16 && target.name == "gfx950") {
      return ir.CreateBitCast(ir.CreateFPTrunc(apart(), ir.getBFloatTy()), ir.getInt16Ty());
    }
    if (!converts_fp8(target, to)) return nullptr;
    const auto id = is_bf8(to) ? Intrinsic::amdgcn_cvt_pk_bf8_f32 : Intrinsic::amdgcn_cvt_pk_fp8_f32;
    return ir.CreateTrunc(ir.CreateIntrinsic(id, {value, value, ir.getInt32(0), ir.getFalse()}), ir.getInt8Ty());
  }
};

}  // namespace

const Vendor& amdgcn() {
  static const Amdgcn vendor;
  return vendor;
}

}  // namespace qd::codegen

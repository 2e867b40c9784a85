#include "quadrants/codegen/gpu/gpu_function.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include <set>

#include "quadrants/core/analysis/dependence.h"

namespace qd::codegen {
namespace {

using llvm::Value;

constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
constexpr int64_t kWidestAccess = 16;

llvm::BasicBlock* start_draft(llvm::Module& module) {
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), false);
  return llvm::BasicBlock::Create(module.getContext(), "",
                                  llvm::Function::Create(type, llvm::Function::ExternalLinkage, "", module));
}

// PTX has no atomics on a thread's own memory.
void lower_private_swaps(llvm::Function& function) {
  for (llvm::Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&each);
    if (swap && llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(swap->getPointerOperand())))
      llvm::lowerAtomicCmpXchgInst(swap);
  }
}

// A thread that has failed skips ahead to its block's next barrier, past values that the others use afterwards.
void repair_dominance(llvm::Function& function) {
  const llvm::DominatorTree tree(function);
  llvm::SmallVector<llvm::Instruction*> skipped;
  for (llvm::Instruction& each : llvm::instructions(function)) {
    const auto is_reached = [&](const llvm::Use& use) { return tree.dominates(&each, use); };
    if (!llvm::all_of(each.uses(), is_reached)) skipped.push_back(&each);
  }
  for (llvm::Instruction* each : skipped) llvm::DemoteRegToStack(*each);
}

}  // namespace

GpuFunction::GpuFunction(GpuModule& gpu, uint32_t block_size)
    : gpu(gpu),
      block_size(block_size),
      ir(start_draft(gpu.module)),
      scalar(ir, 1,
             {.fma = true,
              .atomic_extremes = true,
              .atomic_adds_flush = true,
              .narrow_offsets = true,
              .atomic_half_adds = true}),
      thread(gpu.vendor.thread_index(ir)),
      draft_(ir.GetInsertBlock()->getParent()) {}

Value* GpuFunction::stand_in(uint32_t slot, llvm::Type* type) {
  llvm::Instruction*& value = stand_ins_[slot];
  if (!value) value = new llvm::FreezeInst(llvm::PoisonValue::get(type), "", draft_->getEntryBlock().begin());
  return value;
}

Value* GpuFunction::argument(uint32_t slot, llvm::Type* type) {
  return ir.CreateBitCast(ir.CreateTrunc(stand_in(slot, ir.getInt64Ty()), ir.getIntNTy(type->getScalarSizeInBits())),
                          type);
}

Value* GpuFunction::pointer(uint32_t slot) { return stand_in(slot, ir.getPtrTy(kGlobalSpace)); }

// All of it is dynamic, because CUDA allows only 48 KiB of the static kind.
Value* GpuFunction::allocate_shared(int64_t bytes) {
  llvm::Type* type = llvm::ArrayType::get(ir.getInt8Ty(), 0);
  Value* memory = gpu.module.getOrInsertGlobal("shared", type, [&] {
    auto* made = new llvm::GlobalVariable(gpu.module, type, false, llvm::GlobalValue::ExternalLinkage, nullptr,
                                          "shared", nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    made->setAlignment(llvm::Align(kWidestAccess));
    return made;
  });
  const auto start = static_cast<int64_t>(llvm::alignTo(shared_bytes_, kWidestAccess));
  // An atomic on a narrow type swaps the whole word around it.
  shared_bytes_ = start + static_cast<int64_t>(llvm::alignTo(bytes, 4));
  return scalar.advance(memory, start);
}

Value* GpuFunction::load_flag(Value* address, Scope scope) {
  llvm::LoadInst* load = ir.CreateLoad(ir.getInt32Ty(), address);
  load->setAtomic(kRelaxed, gpu.vendor.scope(ir.getContext(), scope));
  return load;
}

void GpuFunction::store_flag(Value* value, Value* address) { ir.CreateStore(value, address)->setAtomic(kRelaxed); }

Value* GpuFunction::update(llvm::AtomicRMWInst::BinOp how, Value* address, Value* value) {
  return ir.CreateAtomicRMW(how, address, value, llvm::MaybeAlign(), kRelaxed);
}

void GpuFunction::fence(Scope scope) {
  ir.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent, gpu.vendor.scope(ir.getContext(), scope));
}

std::set<const Value*> GpuFunction::arrays_in(const ir::Region& task,
                                              llvm::function_ref<bool(ir::Value)> is_wanted) const {
  const ir::Function& f = gpu.kernel.function;
  std::set<ir::ArrayId> classes;
  f.walk(task, [&](ir::Value value) {
    if (is_access(f[value].op) && is_wanted(value)) classes.insert(f.array_of(value).alias_class);
  });
  std::set<const Value*> bases;
  for (const ir::Array& array : f.arrays) {
    const bool is_global = array.space == ir::Space::Argument || array.space == ir::Space::Frame;
    if (!is_global || !classes.contains(array.alias_class)) continue;
    const auto found = stand_ins_.find(array.space == ir::Space::Frame ? slot_of(abi::GpuSlot::Frame) : array.slot);
    if (found != stand_ins_.end()) bases.insert(found->second);
  }
  return bases;
}

// The shared emitter writes for a CPU: accesses may be unaligned, atomics hold for the whole system, and other threads
// soon see any store. Here a plain store may stay in one chiplet's cache until the kernel ends, and a fence before it
// promises nothing, so those to an array that threads watch are atomic.
void GpuFunction::annotate_accesses(const ir::Region& task) {
  const ir::Function& f = gpu.kernel.function;
  const auto written = arrays_in(task, [&](ir::Value access) { return is_write(f[access].op); });
  const auto watched = arrays_in(task, [&](ir::Value access) { return synchronises(f, access, gpu.kernel.uses); });
  auto read_only = arrays_in(task, [&](ir::Value access) { return f.array_of(access).space == ir::Space::Argument; });
  std::erase_if(read_only, [&](const Value* base) { return written.contains(base); });

  const llvm::DataLayout& layout = gpu.module.getDataLayout();
  for (llvm::Instruction& each : llvm::instructions(*draft_)) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&each)) {
      load->setAlignment(layout.getABITypeAlign(load->getType()));
      if (load->isSimple() && read_only.contains(llvm::getUnderlyingObject(load->getPointerOperand()))) {
        load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir.getContext(), {}));
      }
    } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&each)) {
      store->setAlignment(layout.getABITypeAlign(store->getValueOperand()->getType()));
      if (watched.contains(llvm::getUnderlyingObject(store->getPointerOperand()))) store->setAtomic(kRelaxed);
    } else if (auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&each)) {
      gpu.vendor.tune_atomic(*atomic);
    }
    if (llvm::isa<llvm::FenceInst>(each) || llvm::getAtomicSyncScopeID(&each) != llvm::SyncScope::System) continue;
    const Value* address = each.getOperand(llvm::isa<llvm::StoreInst>(each) ? 1 : 0);
    const bool is_shared = address->getType()->getPointerAddressSpace() == kSharedSpace;
    llvm::setAtomicSyncScopeID(&each, gpu.vendor.scope(ir.getContext(), is_shared ? Scope::Block : Scope::Device));
  }
}

// Each is loaded where it is used: so many values could not stay in registers anyway.
void GpuFunction::read_arguments_from_memory() {
  Value* block = pointer(abi::GpuSlot::Arguments);
  std::erase_if(stand_ins_, [&](const auto& entry) {
    const auto& [slot, value] = entry;
    if (slot >= gpu.kernel.function.argument_slots) return false;
    for (llvm::Use& use : llvm::make_early_inc_range(value->uses())) {
      ir.SetInsertPoint(llvm::cast<llvm::Instruction>(use.getUser()));
      llvm::LoadInst* load = ir.CreateLoad(value->getType(), scalar.advance(block, int64_t{slot} * 8));
      load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir.getContext(), {}));
      use.set(load);
    }
    value->eraseFromParent();
    return true;
  });
}

GpuTask GpuFunction::finish(const std::string& name, const ir::Region& task) {
  lower_private_swaps(*draft_);
  annotate_accesses(task);
  if (stand_ins_.size() * 8 > abi::kMaxParameterBytes) read_arguments_from_memory();

  GpuTask made{.name = name,
               .block_size = block_size,
               .shared_bytes = static_cast<uint32_t>(std::min<int64_t>(shared_bytes_, INT32_MAX))};
  llvm::SmallVector<llvm::Type*> types;
  for (const auto& [slot, value] : stand_ins_) {
    made.slots.push_back(slot);
    types.push_back(value->getType());
  }
  auto* function = llvm::Function::Create(llvm::FunctionType::get(ir.getVoidTy(), types, false),
                                          llvm::Function::ExternalLinkage, name, gpu.module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr(llvm::Attribute::Convergent);
  gpu.vendor.mark_as_kernel(*function, block_size);
  function->splice(function->begin(), draft_);
  draft_->eraseFromParent();

  for (const ir::Array& array : gpu.kernel.function.arrays) {
    const auto parameter = std::ranges::find(made.slots, array.slot);
    if (array.space != ir::Space::Argument || !array.aligned || parameter == made.slots.end()) continue;
    function->addParamAttr(parameter - made.slots.begin(),
                           llvm::Attribute::getWithAlignment(ir.getContext(), llvm::Align(kWidestAccess)));
  }
  for (llvm::Argument& parameter : function->args()) {
    llvm::Instruction* value = stand_ins_[made.slots[parameter.getArgNo()]];
    value->replaceAllUsesWith(&parameter);
    value->eraseFromParent();
  }
  repair_dominance(*function);
  return made;
}

}  // namespace qd::codegen

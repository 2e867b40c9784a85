#pragma once

#include <unordered_map>

#include "quadrants/codegen/llvm/arithmetic.h"
#include "quadrants/codegen/llvm/lane_memory.h"
#include "quadrants/codegen/llvm/value_table.h"

namespace qd::codegen {

// Lowers loads, stores and updates.
class AccessEmitter {
 public:
  AccessEmitter(const KernelState& kernel, const Lanes& lanes, ValueTable& values, TaskTarget& target)
      : kernel_(kernel),
        f_(kernel.function),
        lanes_(lanes),
        ir_(lanes.ir),
        values_(values),
        target_(target),
        math_(lanes, target) {}

  // Emits the leading access of `nodes`, with those after it that do the same to what lies next in memory.
  // Returns how many that was.
  size_t emit(std::span<const ir::Value> nodes, llvm::Value* mask);

  // Of an access whose indices are uniform.
  llvm::Value* uniform_address(ir::Value access);
  // Combines a scalar into the location of a Reduce, atomically.
  void apply_total(ir::Value reduce, llvm::Value* total, Type total_type);
  llvm::Value* stride(const ir::Array& array, size_t axis) const;

 private:
  using Run = std::span<const ir::Value>;

  bool continues(ir::Value last, ir::Value next) const;
  // Moves a run at once where its arrays lie as their record says, and otherwise array by array.
  LlvmValues by_record(Run run, llvm::function_ref<LlvmValues(Run)> move);
  ir::Value undisplaced(ir::Value access, size_t axis, int64_t& displacement) const;
  // Lanes often work on systems of one structure, side by side, and then compute the same indices. `move` gets an
  // address that makes use of that where it holds.
  LlvmValues by_agreement(ir::Value access, llvm::Value* mask, llvm::function_ref<LlvmValues(const LaneAddress&)> move);
  // Given a `lane`, all lanes take its varying indices.
  LaneAddress address(ir::Value access, llvm::Value* lane = nullptr);
  LaneAddress narrow_address(ir::Value access);
  llvm::Value* base(ir::ArrayId id);
  llvm::Value* to_memory(llvm::Value* value, Type type) const;
  llvm::Value* from_memory(llvm::Value* value, Type type) const;
  LlvmValues stored_vectors(Run run) const;
  llvm::Value* combine_in_memory_form(ir::Value node, llvm::Value* old, llvm::Value* value) const;
  llvm::Value* update_plainly(ir::Value node, llvm::Value* address, llvm::Value* value) const;
  llvm::Value* update_by_swapping(Type type, llvm::Value* address,
                                  llvm::function_ref<llvm::Value*(llvm::Value*)> updated) const;
  llvm::Value* update_atomically(ir::Value node, llvm::Value* address, llvm::Value* value, llvm::Value* lane) const;

  LlvmValues load(Run run, const LaneAddress& at, llvm::Value* mask);
  void emit_store(Run run, LaneAddress at, llvm::Value* mask);
  void emit_update(Run run, llvm::Value* mask);
  void emit_counter_update(ir::Value node, llvm::Value* address, llvm::Value* mask);
  void emit_reduce(ir::Value node, llvm::Value* mask);

  const KernelState& kernel_;
  const ir::Function& f_;
  const Lanes& lanes_;
  llvm::IRBuilder<>& ir_;
  ValueTable& values_;
  TaskTarget& target_;
  Arithmetic math_;
  std::unordered_map<ir::ArrayId, llvm::Value*> locals_;
};

}  // namespace qd::codegen

#include "compiler/wave_order.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <map>
#include <vector>

#include "compiler/passes.h"
#include "machine/hooks.h"

namespace qd::sim {
namespace {

using IsCollective = llvm::function_ref<bool(const llvm::Function&)>;

llvm::SetVector<llvm::Function*> functions_with_collectives(llvm::Module& module, IsCollective is_collective) {
  llvm::SetVector<llvm::Function*> found;
  for (llvm::Function& function : module) {
    if (!is_collective(function)) continue;
    for (llvm::User* call : function.users()) found.insert(llvm::cast<llvm::CallInst>(call)->getFunction());
  }
  return found;
}

void inline_and_erase(llvm::Function& function) {
  while (!function.use_empty()) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(function.user_back());
    llvm::InlineFunctionInfo info;
    if (!call || call->getFunction() == &function || !llvm::InlineFunction(*call, info).isSuccess()) {
      throw Unsupported{"a collective in " + function.getName().str() + ", which cannot be inlined"};
    }
  }
  function.eraseFromParent();
}

void order_kernel(llvm::Function& kernel, IsCollective is_collective,
                  llvm::DenseMap<const llvm::CallInst*, uint64_t>& places) {
  const llvm::DominatorTree dominators(kernel);
  const llvm::LoopInfo loops(dominators);
  llvm::DenseMap<const llvm::BasicBlock*, size_t> ranks;
  for (const llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&kernel)) {
    ranks.try_emplace(block, ranks.size());
  }

  // A key is the ranks of the headers around a point, outermost first, and then its own.
  struct Point {
    llvm::CallInst* call;
    llvm::BasicBlock* header;
  };
  std::map<std::vector<size_t>, Point> points;
  size_t serial = 0;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (!call || !is_collective(*call->getCalledFunction())) continue;
    llvm::SmallVector<llvm::BasicBlock*> headers;
    for (const llvm::Loop* loop = loops.getLoopFor(call->getParent()); loop; loop = loop->getParentLoop()) {
      headers.push_back(loop->getHeader());
    }
    std::vector<size_t> key;
    for (llvm::BasicBlock* header : llvm::reverse(headers)) {
      // Lanes that come round early wait for the whole body, so the header's point is the loop's last.
      key.insert(key.end(), {ranks.lookup(header), SIZE_MAX});
      points[key] = {.header = header};
      key.pop_back();
    }
    key.insert(key.end(), {ranks.lookup(call->getParent()), serial++});
    points[key] = {.call = call};
  }

  uint64_t place = 0;
  for (const auto& [key, point] : points) {
    if (point.call) {
      places[point.call] = place++;
    } else {
      llvm::IRBuilder<> builder(point.header, point.header->getFirstInsertionPt());
      call_hook(builder, hooks::converge, builder.getInt64(place++));
    }
  }
}

}  // namespace

llvm::DenseMap<const llvm::CallInst*, uint64_t> order_collectives(llvm::Module& module, IsCollective is_collective) {
  for (;;) {
    const auto functions = functions_with_collectives(module, is_collective);
    const auto* helper = llvm::find_if(functions, [](const llvm::Function* each) { return !is_kernel(*each); });
    if (helper != functions.end()) {
      inline_and_erase(**helper);
      continue;
    }
    llvm::DenseMap<const llvm::CallInst*, uint64_t> places;
    for (llvm::Function* kernel : functions) order_kernel(*kernel, is_collective, places);
    return places;
  }
}

}  // namespace qd::sim

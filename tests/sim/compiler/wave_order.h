// The order in which an AMD wave runs its collectives, which decides the lanes that are active at each.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/Module.h>

namespace qd::sim {

// Gives each call of a collective its place in program order, in which a loop's blocks come before what follows the
// loop. Functions with collectives are inlined to give them a place. Lanes also converge at the head of each loop
// around a collective, so that none runs an iteration ahead.
llvm::DenseMap<const llvm::CallInst*, uint64_t> order_collectives(
    llvm::Module& module, llvm::function_ref<bool(const llvm::Function&)> is_collective);

}  // namespace qd::sim

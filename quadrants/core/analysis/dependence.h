#pragma once

#include <map>
#include <set>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// How the iterations of a Parallel or a For use one alias class of shared memory.
enum class Usage : uint8_t {
  ReadOnly,
  Owned,      // no two iterations touch the same element
  Reduced,    // only combined into, at locations that are fixed for the whole loop
  Scattered,  // only combined into, always in the same way
  Contended,  // anything else
  Ordered,    // written through views that are shifted against each other, or evidently read from other iterations
};

struct MemoryUsage {
  std::map<ArrayId, Usage> by_class;  // leaving the reductions aside, unless there is nothing else
  std::set<Value> reductions;         // updates of a fixed location that nothing else in the loop can touch
  std::set<Value> scatters;           // updates of a slice, such as x[t], that is Scattered whatever its class is
  std::set<ArrayId> owned_in_row;     // classes of which no two iterations of a row touch the same element
  Values conflicts;                   // plain loads of what a neighbouring iteration, or every one, stores
};

// `uses` is Function::count_uses(). A row runs along `row_counter`, which by default is the last one.
MemoryUsage memory_usage(const Function& function, Value loop, std::span<const uint32_t> uses,
                         Value row_counter = kNoValue);

// Whether an iteration may spin until another has made progress, which lanes in lockstep would never do.
bool iterations_may_wait(const Function& function, Value parallel, std::span<const uint32_t> uses);

// Whether a node can observe another thread's progress.
bool synchronises(const Function& function, Value value, std::span<const uint32_t> uses);

}  // namespace qd::ir

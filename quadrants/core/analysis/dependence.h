#pragma once

#include <map>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// How the iterations of a parallel loop use one alias class of shared memory.
enum class Usage : uint8_t {
  ReadOnly,
  Owned,       // no two iterations touch the same element
  Reduced,     // only combined into, at locations that are fixed for the whole loop
  Scattered,   // only combined into, always in the same way
  Contended,   // anything else
  Overlapped,  // written, through views that are shifted against each other
};

// Keyed by alias class. `uses` is Function::count_uses().
std::map<ArrayId, Usage> memory_usage(const Function& function, Value parallel, std::span<const uint32_t> uses);

// Whether an iteration may spin until another has made progress, which lanes in lockstep would never do.
bool iterations_may_wait(const Function& function, Value parallel, std::span<const uint32_t> uses);

// Whether a node can observe another thread's progress.
bool synchronises(const Function& function, Value value, std::span<const uint32_t> uses);

}  // namespace qd::ir

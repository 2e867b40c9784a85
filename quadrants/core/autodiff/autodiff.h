// Derivatives of whole kernels. Each takes a function in the front end's form and gives another with the same
// parameters, which is then compiled like any other. What cannot be differentiated is a CompileError.
#pragma once

#include <map>

#include "quadrants/core/ir/function.h"

namespace qd::ad {

struct Options {
  // For an array parameter, the one that holds its gradient or its dual. All others are constants.
  std::map<ir::ArrayId, ir::ArrayId> derivatives;
  bool check_bounds = true;
  bool in_order = false;      // parallel loops behave as in ascending order
  int64_t tape_bytes = 8192;  // what one iteration aims to spend on reversing one loop
};

// Does all that the kernel does, and carries the duals along.
ir::Function forward(ir::Function traced, const Options& options);

// Adds into the gradients, at the memory that it finds. Writes to constant arrays are executed again.
ir::Function reverse(ir::Function traced, const Options& options);

// Where a launch on a tape keeps its checksums: in a u32 array parameter of rank 1, from an i32 argument on.
struct Checksums {
  ir::ArrayId array;
  uint32_t offset_slot;
};

// What a tape must know of an array parameter to save it in time.
struct ArrayUse {
  bool needed = false;      // the reverse pass reads it
  bool read_first = false;  // as it was before the kernel wrote it
  bool written = false;
  bool elementwise = true;  // each iteration of a parallel loop touches only the element at its own index
  bool moves_on = true;  // arguments choose what is written, as in x[step + 1, i], so that nothing is likely to be lost
};

// `forward` is the kernel, and also sums up each value that `reverse` will read again. `reverse` fails, before it
// touches any gradient, if it finds other values. It writes nothing but gradients.
struct Recording {
  ir::Function forward;
  std::optional<ir::Function> reverse;  // unless it would do nothing
  uint32_t checksums = 0;
  std::map<ir::ArrayId, ArrayUse> uses;
};

// If `strict`, every read of an array that has a gradient is summed up, needed or not.
Recording record(ir::Function traced, const Options& options, Checksums where, bool strict);

}  // namespace qd::ad

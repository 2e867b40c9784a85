// Derivatives of whole kernels. Each takes a function in the front end's form and gives another with the same
// parameters, which is then compiled like any other. What cannot be differentiated is a CompileError.
#pragma once

#include <map>
#include <set>

#include "quadrants/core/artifact/signature.h"
#include "quadrants/core/ir/function.h"

namespace qd::ad {

// What an array may hold of a decomposition. On a tape, such an array has a companion of the same shape: see twins.h.
enum class Factor : uint8_t { Values, Vectors };
using Companion = std::pair<ir::ArrayId, Factor>;
using Companions = std::map<Companion, ir::ArrayId>;

struct Options {
  // For an array parameter, the one that holds its gradient or its dual. All others are constants.
  std::map<ir::ArrayId, ir::ArrayId> derivatives;
  bool check_bounds = true;
  bool in_order = false;      // parallel loops behave as in ascending order
  int64_t tape_bytes = 8192;  // what one iteration aims to spend on reversing one loop
  // The companions that there are before the launch, if it is on a tape that can keep them.
  std::optional<std::set<Companion>> companions;
  // For a parameter that is passed the same array as another, that one. It takes over all the accesses.
  std::map<ir::ArrayId, ir::ArrayId> repeats;
};

// Does all that the kernel does, and carries the duals along.
ir::Function forward(ir::Function traced, const Options& options);

// What the host must know of an array parameter to save it in time.
struct ArrayUse {
  bool needed = false;      // the reverse pass reads it
  bool read_first = false;  // perhaps as it was before the kernel wrote it
  bool written = false;
  // Where the footprint kernel puts the bounds of the needed loads and of the writes. Otherwise they may be anywhere.
  std::optional<uint32_t> reads_at;
  std::optional<uint32_t> writes_at;
};

// An array of which the reverse may need values that are neither there before the launch nor after it.
struct Doubt {
  ir::ArrayId array;
  bool is_replayed;  // or else only if a rehearsal finds that a needed element is overwritten
};

// Each of these functions takes the kernel's parameters, then `companions`, then those that its own header names.
struct Derived {
  std::optional<ir::Function> forward;     // on a tape, in place of the kernel
  std::optional<ir::Function> footprints;  // see footprints.h
  std::optional<ir::Function> rehearsal;   // if there are doubts: see rehearsal.h
  std::optional<ir::Function> reverse;     // on a tape, unless it would do nothing
  Companions companions;
  std::vector<Doubt> doubts;
  std::map<ir::ArrayId, ArrayUse> uses;
  uint32_t checksums = 0;
  uint32_t bounds = 0;
};

// `reverse` adds into the gradients, at the memory that it finds. Writes to constant arrays are executed again.
Derived reverse(ir::Function traced, const Options& options);

// Refuses the launch of a `reverse` whose parameters are the same arrays in a way that would need a rehearsal, or
// that makes a recurrence of a parallel loop.
void require_separate(ir::Function traced, const Options& options, std::span<const Layout> layouts);

// Where a launch on a tape keeps its checksums: in a u32 array parameter of rank 1, from an i32 argument on.
struct Checksums {
  ir::ArrayId array;
  uint32_t offset_slot;
};

// `forward` is the kernel, and also sums up each value that will be read again, apart from those of doubts. The way
// back fails, before it touches any gradient, if it finds other values. `reverse` writes nothing but gradients. If
// `strict`, every read of an array that has a gradient is summed up, needed or not, and there are no doubts.
Derived record(ir::Function traced, const Options& options, Checksums where, bool strict);

}  // namespace qd::ad

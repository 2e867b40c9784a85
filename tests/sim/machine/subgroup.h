// When the lanes of a warp or wave meet, and what each takes away.
#pragma once

#include <cstdint>

#include "machine/hardware.h"
#include "machine/thread.h"

namespace qd::sim {

struct Subgroup {
  // Completes one collective whose lanes have all arrived, and gives those lanes. Zero if there is none. Only the
  // collectives of the `candidates` can have become complete through their masks.
  //
  // On CUDA, they are the live lanes of the member mask. On AMD, they are the active lanes: once no lane can run, those
  // at the earliest instruction, since the hardware runs divergent paths in program order and then reconverges.
  uint64_t complete_one(Vendor vendor, uint64_t candidates);

  Thread* lanes;
  uint64_t live;
  uint64_t at_collective;
  uint64_t at_barrier;
};

}  // namespace qd::sim

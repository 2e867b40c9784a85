// Which values that the reverse needs may be in no memory: neither in that before the launch, nor in that after it.
#pragma once

#include "quadrants/core/autodiff/activity.h"

namespace qd::ad {

struct Hazard {
  bool computed = false;     // a load may find what the kernel has written
  bool overwritten = false;  // the kernel may write to what a load has read
};

// The loads in `set` that are from array parameters, in program order.
ir::Values parameter_loads(const ir::Function& function, const Activity::Set& set);

// For each array that `loads` read. Iterations of a parallel loop that meet are a data race, and do not count.
std::map<ir::ArrayId, Hazard> hazards_of(const ir::Function& function, const Activity& activity,
                                         const ir::Values& loads);

// What a rehearsal has to do.
struct Replay {
  enum class Kind : uint8_t {
    Always,
    IfOverwritten,
    Refused,  // if overwritten, since what is written cannot be computed again
  };
  std::map<ir::ArrayId, Kind> doubts;
  ir::Values loads;   // all that the rehearsal or the reverse reads from array parameters
  ir::Values logged;  // those that the reverse takes from the log
};

// A tape has the memory of both times, so any array with both hazards is replayed, if it can be.
Replay plan_on_tape(const ir::Function& function, const Activity& activity);
// By hand there is one memory. Replaying takes it for the earlier, so that is done only where it must be. `effects` are
// the writes that the reverse executes again.
Replay plan_by_hand(const ir::Function& function, const Activity& activity, const ir::Values& effects);

// The nodes that a rehearsal executes for the writes to one doubt.
ir::Values roots_of(const ir::Function& function, const Activity& activity, ir::ArrayId array, Replay::Kind kind);

// A needed load from parameters that are one array and have both hazards together, or kNoValue. Needs layouts.
ir::Value passing_load_of_alias(const ir::Function& function, const Activity& activity);

}  // namespace qd::ad

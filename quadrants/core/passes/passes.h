// Each pass runs once, in time about linear in the function's size. pipeline.cpp gives their order.
#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// Replaces checkpoints by stages that flags in the frame skip. Refuses to read a variable that a resumed launch lacks.
void lower_checkpoints(Function& function);

// Gives the flags of stages their places, moves to the frame the variables that a stage may write any number of times,
// and removes each fork whose sections depend on each other. The second is for the CPU, and removes them all.
void lower_stages(Function& function);
void lower_stages_in_order(Function& function);

// Replaces each Routine by its body, and its Calls by a loop over a stack in a local array.
void lower_recursion(Function& function);

// Replaces Random by a hash of the launch's key, the task, its round, the iteration and the number of draws so far.
// None of those depends on threads, lanes or the target.
void lower_random(Function& function);

// Gives meaning to top-level locals that a parallel loop writes. `x = max(x, v)` becomes an atomic update; a loop that
// otherwise both reads and writes one becomes serial, with a warning; the rest move to the frame.
void resolve_shared_locals(Function& function);

// Turns short, fixed trailing axes of a parallel loop into inner loops, so that lanes run along a long axis.
void nest_short_axes(Function& function);

// Unrolls small loops of a few fixed trips, which turns their indices into constants. Runs before promote_locals.
void unroll_short_loops(Function& function);

// Turns local arrays into SSA values. Only large ones that are indexed at run time stay in memory.
void promote_locals(Function& function);

// Removes nodes, results and carried values that no effect depends on.
void remove_dead_code(Function& function);

// Removes arrays that no node names.
void remove_unused_arrays(Function& function);

// Removes index checks that loop bounds and clamping already guarantee, and the division in an index that wraps
// around at most once.
void prove_checks(Function& function);

// Where iterations along the last axis of a parallel loop may meet, moves there an axis along which they cannot, if
// memory runs along it too. Iterations that meet keep their order.
void choose_lane_axis(Function& function);

// Joins neighbouring parallel loops over one range, where neither can fail and each iteration needs only its own
// results. That saves a pass over memory, and a meeting of the threads. Runs after prove_checks.
void fuse_loops(Function& function);

// Leaves only Task nodes at the top level. A parallel task ends with its loop, and has no effect before it. Values that
// cross tasks are recomputed from the arguments or passed through the frame. Each Stage has a task to itself.
void split_tasks(Function& function);

// Moves pure nodes out of each Parallel and For in which they do not vary, so that Function::is_invariant sees them.
void hoist_invariants(Function& function);

// Weakens each Atomic as far as is safe: to a load and a store, a Reduce or a Scatter. Warns of a loop whose
// iterations evidently depend on each other. Needs tasks. With `in_order`, one thread runs any loop whose iterations
// may meet.
void classify_atomics(Function& function, bool in_order = false);

// Combines in a variable what a For scatters to the same element in every round, and scatters that once. Like any
// reordered reduction, this needs fast math.
void sum_scatters(Function& function);

// Replaces a load by the value last loaded from, or stored to, the same element.
void forward_loads(Function& function);

// Keeps in a variable an element that a For reads or updates at the same index in every round, as in `force[i] += ...`.
void cache_loop_elements(Function& function);

// Carries in a wider type a float that a loop only adds terms to, and rounds it once, after the loop: any narrow float,
// and an f32 in a long serial loop. Like any reordered reduction, this needs fast math.
void widen_sums(Function& function);

// Does in 16 bits the i32 arithmetic on bytes that is known to fit them, which doubles the lanes in a register.
void narrow_integers(Function& function);

// In parallel loops, brings together the loads of what lies side by side, and the writes, however the source spread
// them out: an element's components, a struct's members, and the neighbours of a computed index. The code generator
// turns such a run into wide accesses.
void cluster_accesses(Function& function);

// On the path that leaves a loop, makes undefined the carried values that nothing reads afterwards. Lanes then need no
// blend to keep them, which shortens the loop's critical path.
void relax_exit_values(Function& function);

}  // namespace qd::ir

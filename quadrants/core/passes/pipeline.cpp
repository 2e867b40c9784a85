#include "quadrants/core/passes/pipeline.h"

#include <chrono>

#include "quadrants/core/ir/verifier.h"
#include "quadrants/core/passes/passes.h"

namespace qd::ir {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Function&, const PipelineOptions&);
  bool PipelineOptions::* needs = nullptr;
};

#define PASS(function, ...)                                                          \
  Pass {                                                                             \
    #function, [](Function& f, const PipelineOptions&) { function(f); }, __VA_ARGS__ \
  }
// clang-format off
constexpr std::array kPasses{
    PASS(lower_checkpoints),
    PASS(lower_recursion),
    PASS(lower_random),
    PASS(resolve_shared_locals),
    PASS(lower_stages_in_order, &PipelineOptions::for_lanes),
    PASS(lower_stages),
    PASS(nest_short_axes, &PipelineOptions::for_lanes),
    PASS(unroll_short_loops),
    PASS(promote_locals),
    PASS(remove_unused_arrays),
    PASS(prove_checks),
    PASS(remove_dead_code),
    PASS(choose_lane_axis, &PipelineOptions::for_lanes),
    PASS(fuse_loops, &PipelineOptions::for_lanes),
    PASS(split_tasks),
    PASS(hoist_invariants),
    Pass{"classify_atomics", [](Function& f, const PipelineOptions& options) { classify_atomics(f, options.in_order); }},
    PASS(sum_scatters, &PipelineOptions::fast_math),
    PASS(forward_loads),
    PASS(cache_loop_elements),
    PASS(widen_sums, &PipelineOptions::fast_math),
    PASS(narrow_integers, &PipelineOptions::for_lanes),
    PASS(cluster_accesses),
    PASS(remove_dead_code),
    PASS(relax_exit_values),
};
// clang-format on

}  // namespace

void run_pipeline(Function& function, const PipelineOptions& options) {
  if (options.verify) verify(function);
  if (options.observe) options.observe("trace", function, 0);
  for (const Pass& pass : kPasses) {
    if (pass.needs && !(options.*pass.needs)) continue;
    const auto start = std::chrono::steady_clock::now();
    pass.run(function, options);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (options.observe) options.observe(pass.name, function, elapsed.count());
    if (options.verify) verify(function);
  }
}

}  // namespace qd::ir

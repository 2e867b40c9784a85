#pragma once

#include <functional>
#include <string_view>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

struct PipelineOptions {
  bool for_lanes = true;  // false for a GPU, where each iteration has a thread
  bool fast_math = true;
  bool in_order = false;  // parallel loops behave as in ascending order
  bool verify = false;
  // Sees the function after each pass, to dump it or to record the time.
  std::function<void(std::string_view pass, const Function&, double seconds)> observe;
};

// Takes a function from the front end's form to tasks that are ready for a code generator.
void run_pipeline(Function& function, const PipelineOptions& options = {});

}  // namespace qd::ir

// The process's worker threads. They start when first needed, serve every runtime, and start afresh after a fork.
#pragma once

#include <functional>

namespace qd::runtime {

// The number of cores that this process may use.
int usable_cores();

// Calls `run(0)`, and meanwhile offers `run(1)` to `run(count - 1)` to workers that are free. An offer that no worker
// has taken when `run(0)` returns is withdrawn; the others are waited for. Rethrows an exception from any of the calls.
void run_with_helpers(int count, const std::function<void(int)>& run);

}  // namespace qd::runtime

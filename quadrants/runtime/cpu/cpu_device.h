#pragma once

#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/runtime/device.h"

namespace qd::runtime {

bool host_supports(const CpuLevel& level);
// Throws a RuntimeError if the processor has none.
const CpuLevel& best_host_level();

// `threads` is limited to the cores that the process may use.
std::unique_ptr<Device> make_cpu_device(int threads, uint64_t random_seed);

}  // namespace qd::runtime

#pragma once

#include "quadrants/core/artifact/abi.h"

namespace qd::runtime {

// The import that runs a parallel loop: it cuts the range into chunks, decides on threads, and merges their results.
void parallel_for(abi::Launch* launch, const abi::ParallelLoop* loop) noexcept;

}  // namespace qd::runtime

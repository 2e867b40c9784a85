#pragma once

#include "quadrants/runtime/device.h"

namespace qd::runtime {

// Aligned to a cache line. Throws a RuntimeError if there is no room.
Buffer allocate_zeroed(size_t bytes);

}  // namespace qd::runtime

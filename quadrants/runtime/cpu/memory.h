#pragma once

#include "quadrants/runtime/device.h"

namespace qd::runtime {

// Aligned to a cache line. Throws a RuntimeError if there is no room.
Buffer allocate_zeroed(size_t bytes);
// Likewise, with unspecified contents. It prefers memory that was freed lately, whose pages are already there.
Buffer allocate_temporary(size_t bytes);

}  // namespace qd::runtime

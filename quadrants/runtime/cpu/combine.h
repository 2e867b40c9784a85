// Merges partial results on the host. Memory may be unaligned.
#pragma once

#include <cstddef>

#include "quadrants/core/artifact/abi.h"

namespace qd::runtime {

void fill_with_identity(Combine combine, Type type, std::byte* data, int64_t count);

// Element by element.
void combine_into(Combine combine, Type type, std::byte* into, const std::byte* from, int64_t count);

// Folds the words partials[0], partials[stride], ..., of the accumulator type, into the target in that order.
void finish_reduction(const abi::Target& target, const uint64_t* partials, int64_t count, int64_t stride);

}  // namespace qd::runtime

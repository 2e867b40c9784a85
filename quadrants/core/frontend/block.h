// How the threads of a GPU's block work together.
#pragma once

#include "quadrants/core/frontend/context.h"

namespace qd::frontend {

// For the parallel loop that has just begun.
void set_block_dim(Context& c, int64_t threads);

// One for each block, with unspecified contents. The axes of `element` come last.
ir::ArrayId declare_shared(Context& c, std::string name, Type type, const Shape& shape, const Shape& element);

// A collective, a fence or a thread's index, by its name in the op table. A shuffle moves a whole vector or matrix.
std::optional<Tensor> block_operation(Context& c, std::string_view name, std::span<const Tensor> operands);

}  // namespace qd::frontend

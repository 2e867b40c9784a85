// What comes before and after differentiation, in either mode.
#pragma once

#include "quadrants/core/autodiff/autodiff.h"
#include "quadrants/core/ir/builder.h"

namespace qd::ad {

enum class Mode : uint8_t { Forward, Reverse };

// Brings a traced function, with its meaning unchanged, into the form that is differentiated: locals are SSA values
// where they can be, and floats that may have a derivative are only loaded, stored, and added to with no result.
// Returns the companions that it has added as parameters.
Companions prepare(ir::Function& function, const Options& options, Mode mode);

// Removes dead code and the marks that guided differentiation, apart from an Attach of a value to itself. Then checks
// the indices into each array for which `needs_checks` is set.
void finish(ir::Function& function, const std::vector<bool>& needs_checks);

// Adds an array parameter of any extents, which overlaps no other.
ir::ArrayId add_parameter(ir::Declarations& function, std::string name, Type type, size_t rank = 1);

// The same value, with no derivative.
ir::Value detach(ir::Builder& b, ir::Value value);

// Splits `nodes` so that accesses of one element's components stay together. The code generator makes one of them.
std::vector<std::span<const ir::Value>> runs_of(const ir::Function& function, std::span<const ir::Value> nodes);

// A local array of the same shape.
ir::Array array_like(const ir::Array& array, ir::Space space, Type type, std::string name = {});

}  // namespace qd::ad

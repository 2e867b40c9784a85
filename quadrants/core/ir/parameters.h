#pragma once

#include "quadrants/core/artifact/signature.h"
#include "quadrants/core/ir/function.h"

namespace qd::ir {

Signature signature_of(const Function& function);

// Lets a freshly traced function rely on one layout for each array parameter.
void assume_layouts(Function& function, std::span<const Layout> layouts);

}  // namespace qd::ir

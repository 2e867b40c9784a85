#pragma once

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/signature.h"
#include "quadrants/core/ir/function.h"

namespace qd::ir {

Signature signature_of(const Function& function);

// What an artifact has on any target, from the function in its final form. It has no code, signature or layouts yet.
Artifact artifact_of(const Function& function, std::string_view target);

// Lets a freshly traced function rely on one layout for each array parameter.
void assume_layouts(Function& function, std::span<const Layout> layouts);

}  // namespace qd::ir

#pragma once

#include <string_view>

namespace qd {

// The linker's hash of the loaded binary that holds the compiler, LLVM included. Empty if it was linked without one.
std::string_view build_id();

}  // namespace qd

#pragma once

#include <functional>
#include <string_view>

namespace qd::codegen {

// What every target takes.
struct CommonOptions {
  bool fast_math = true;
  bool verify = false;
  // Receives the optimised LLVM module and the assembly, as stages "llvm" and "asm".
  std::function<void(std::string_view stage, std::string_view text)> dump;
};

}  // namespace qd::codegen

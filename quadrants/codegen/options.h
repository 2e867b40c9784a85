#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "quadrants/codegen/remarks.h"

namespace qd::codegen {

// What every target takes.
struct CommonOptions {
  bool fast_math = true;
  bool verify = false;
  // Receives the optimised LLVM module and the assembly, as stages "llvm" and "asm".
  std::function<void(std::string_view stage, std::string_view text)> dump;
  std::vector<Remark>* remarks = nullptr;
};

}  // namespace qd::codegen

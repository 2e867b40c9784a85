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
  std::function<void(std::string_view stage)> end_stage = [](std::string_view) {};
  // Calls `run` with each number below `count`, perhaps on several threads at once.
  std::function<void(size_t count, const std::function<void(size_t)>& run)> for_each = [](size_t count, auto& run) {
    for (size_t i = 0; i < count; ++i) run(i);
  };
};

}  // namespace qd::codegen

#pragma once

#include <span>
#include <vector>

#include "quadrants/core/ir/ops.h"

namespace qd {

// A number that the host can work out from a launch's arguments. It is empty if only the device can know the number.
struct Formula {
  static constexpr size_t kMaxSteps = 64;

  // A constant, an argument, a cast, or an op that can be folded. The operands are earlier steps.
  struct Step {
    ir::Op op;
    Type type;
    uint8_t first = 0;
    uint8_t second = 0;
    uint64_t imm = 0;
  };

  // The value of the last step.
  Number evaluate(std::span<const uint64_t> arguments) const;

  std::vector<Step> steps;
};

}  // namespace qd

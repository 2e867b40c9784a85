#include "quadrants/core/artifact/formula.h"

#include <array>

namespace qd {

Number Formula::evaluate(std::span<const uint64_t> arguments) const {
  using ir::Op;
  std::array<uint64_t, kMaxSteps> bits;
  const auto value = [&](size_t step) { return Number{steps[step].type, bits[step]}; };
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    if (step.op == Op::Const) {
      bits[i] = step.imm;
    } else if (step.op == Op::Arg || step.op == Op::Extent) {
      bits[i] = Number::from_word(step.type, arguments[step.imm]).bits;
    } else if (step.op == Op::Cast) {
      bits[i] = value(step.first).cast(step.type).bits;
    } else {
      bits[i] = ir::fold(step.op, value(step.first), value(step.second)).bits;
    }
  }
  return value(steps.size() - 1);
}

}  // namespace qd

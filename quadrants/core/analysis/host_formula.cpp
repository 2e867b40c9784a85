#include "quadrants/core/analysis/host_formula.h"

namespace qd::ir {
namespace {

class FormulaWriter {
 public:
  explicit FormulaWriter(const Function& function) : f_(function) {}

  uint8_t add(Formula::Step step) {
    known_ &= formula_.steps.size() < Formula::kMaxSteps;
    if (known_) formula_.steps.push_back(step);
    return formula_.steps.size() - 1;
  }

  uint8_t copy(Value value, size_t depth = 0) {
    const Node& node = f_[value];
    const OpInfo& op = info(node.op);
    if (op.effect == Effect::Leaf && node.op != Op::Undef) return add({node.op, node.type, 0, 0, node.imm});
    known_ &= depth < Formula::kMaxSteps && (op.rule != TypeRule::Special || node.op == Op::Cast);
    if (!known_) return 0;
    const uint8_t first = copy(f_.operand(value, 0), depth + 1);
    return add({node.op, node.type, first, op.arity == 2 ? copy(f_.operand(value, 1), depth + 1) : first});
  }

  uint8_t real(Value value) { return add({Op::Cast, Type::F64, copy(value)}); }
  Formula finish() { return known_ ? std::move(formula_) : Formula{}; }

 private:
  const Function& f_;
  Formula formula_;
  bool known_ = true;
};

}  // namespace

Formula iteration_formula(const Function& function, Value parallel) {
  FormulaWriter writer(function);
  const uint8_t zero = writer.add({Op::Const, Type::F64});
  uint8_t count = 0;
  for (size_t axis = 0; axis < function.counters(parallel).size(); ++axis) {
    const Value begin = function.operand(parallel, 2 * axis);
    uint8_t length = writer.real(function.operand(parallel, 2 * axis + 1));
    if (function.integer(begin) != 0) length = writer.add({Op::Sub, Type::F64, length, writer.real(begin)});
    length = writer.add({Op::Max, Type::F64, length, zero});
    count = axis == 0 ? length : writer.add({Op::Mul, Type::F64, count, length});
  }
  return writer.finish();
}

}  // namespace qd::ir

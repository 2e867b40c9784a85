#include <algorithm>

#include "quadrants/core/analysis/ranges.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

bool is_widened_byte(const Function& function, Value value) {
  if (function[value].op != Op::Cast || function.type_of(value) != Type::I32) return false;
  const Type from = function.type_of(function.operand(value, 0));
  return from == Type::U8 || from == Type::I8;
}

// Each narrowed value is also widened again. Where all of its users are narrow, that is dead code.
class IntegerNarrowing : public Rewriter {
 public:
  explicit IntegerNarrowing(Function& function) : Rewriter(function), ranges_(old), narrow_(old.nodes.size()) {}

 private:
  // The low bits of a sum or a product need only the low bits of its operands. Other ops need their values.
  bool can_compute_in(Type type, Value value, std::span<const Value> operands) const {
    const bool operands_fit = std::ranges::all_of(operands, [&](Value v) { return ranges_[v].fits(type); });
    const Op op = old[value].op;
    if (info(op).rule == TypeRule::Compare) return operands_fit;
    if (!ranges_[value].fits(type)) return false;
    switch (op) {
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
      case Op::Neg:
      case Op::And:
      case Op::Select:
        return true;
      case Op::Min:
      case Op::Max:
      case Op::Abs:
      case Op::Shr:
      case Op::FloorDiv:
        return operands_fit;
      default:
        return false;
    }
  }

  bool rewrite_narrow(Value value) {
    const Op op = old[value].op;
    const auto operands = old.operands(value).subspan(op == Op::Select ? 1 : 0);
    const auto is_narrow = [&](Value v) { return narrow_[v] != kNoValue; };
    if (!std::ranges::any_of(operands, is_narrow)) return false;
    if (op == Op::Cast && is_integer(old.type_of(value))) {
      map(value, b.cast(narrow_[operands[0]], old.type_of(value)));
      return true;
    }
    if (!std::ranges::all_of(operands, [&](Value v) { return is_narrow(v) || old.integer(v); })) return false;
    const Type type = can_compute_in(Type::I16, value, operands) ? Type::I16 : Type::U16;
    if (!can_compute_in(type, value, operands)) return false;
    Values inputs = mapped(old.operands(value).first(op == Op::Select ? 1 : 0));
    for (const Value v : operands) inputs.push_back(b.cast(is_narrow(v) ? narrow_[v] : mapped(v), type));
    const Value result = b.emit(op, result_type(op, type), inputs);
    if (old.type_of(value) == Type::I32) narrow_[value] = result;
    map(value, b.cast(result, old.type_of(value)));
    return true;
  }

  void rewrite(Value value) override {
    if (info(old[value].op).effect == Effect::Pure && rewrite_narrow(value)) return;
    copy(value);
    if (is_widened_byte(old, value)) narrow_[value] = b.cast(mapped(old.operand(value, 0)), Type::I16);
  }

  Ranges ranges_;
  Values narrow_;  // the same number in 16 bits
};

}  // namespace

void narrow_integers(Function& function) {
  for (Value value = 0; value < function.nodes.size(); ++value) {
    if (is_widened_byte(function, value)) return IntegerNarrowing(function).run();
  }
}

}  // namespace qd::ir

#include "quadrants/core/autodiff/derivatives.h"

#include <algorithm>
#include <numbers>

namespace qd::ad {
namespace {

using ir::Op;
using ir::Value;

// A value or a number in one of the table's formulas.
struct Term {
  Term(double number) : number(number) {}  // NOLINT(google-explicit-constructor)
  Term(ir::Builder& builder, Value value) : builder(&builder), value(value) {}

  ir::Builder* builder = nullptr;
  Value value = ir::kNoValue;
  double number = 0;
};

Term apply(Op op, Term x) { return {*x.builder, x.builder->unary(op, x.value)}; }
Term apply(Op op, Term x, Term y) {
  const Term& typed = x.builder ? x : y;
  ir::Builder& b = *typed.builder;
  const Value number = b.constant(Number::real(b.type_of(typed.value), x.builder ? y.number : x.number));
  return {b, b.binary(op, x.builder ? x.value : number, y.builder ? y.value : number)};
}
Term operator-(Term x) { return apply(Op::Neg, x); }
Term operator+(Term x, Term y) { return apply(Op::Add, x, y); }
Term operator-(Term x, Term y) { return apply(Op::Sub, x, y); }
Term operator*(Term x, Term y) { return apply(Op::Mul, x, y); }
Term operator/(Term x, Term y) { return apply(Op::Div, x, y); }
Term operator==(Term x, Term y) { return apply(Op::Eq, x, y); }
Term operator!=(Term x, Term y) { return apply(Op::Ne, x, y); }
Term sin(Term x) { return apply(Op::Sin, x); }
Term cos(Term x) { return apply(Op::Cos, x); }
Term log(Term x) { return apply(Op::Log, x); }
Term sqrt(Term x) { return apply(Op::Sqrt, x); }
Term round(Term x) { return apply(Op::Round, x); }
Term pow(Term x, Term y) { return apply(Op::Pow, x, y); }
Term sign(Term x) { return apply(Op::CopySign, 1, x); }
Term when(Term condition, Term x) {
  ir::Builder& b = *x.builder;
  return {b, b.select(condition.value, x.value, b.constant(b.type_of(x.value), 0))};
}

using Rule = Term (*)(Term g, Term a, Term b, Term r);

#define RULE(formula)                                                                                              \
  []([[maybe_unused]] Term g, [[maybe_unused]] Term a, [[maybe_unused]] Term b, [[maybe_unused]] Term r) -> Term { \
    [[maybe_unused]] const Term flat = 0;                                                                          \
    return formula;                                                                                                \
  }
#define D(first, ...) RULE(first) __VA_OPT__(, RULE(__VA_ARGS__))
struct Row {
  bool is_float_arithmetic;
  std::array<Rule, 2> rules;
};
constexpr bool is_float_arithmetic(ir::TypeRule rule) {
  return rule == ir::TypeRule::Number || rule == ir::TypeRule::Float;
}
constexpr Row kRows[] = {
#define QD_OP(id, name, arity, rule, effect, cycles, fold, ...) \
  {is_float_arithmetic(ir::TypeRule::rule), {__VA_ARGS__}},
#include "quadrants/core/ir/ops.def"
#undef QD_OP
};
static_assert(std::ranges::all_of(kRows, [](Row row) { return row.is_float_arithmetic == (row.rules[0] != nullptr); }),
              "exactly the float arithmetic has derivatives");

constexpr unsigned kSlopeBit = 16;

// Tries each formula once, to see what it reads and whether it is flat.
unsigned traits(Op op, size_t operand) {
  if (op == Op::Select) return operand == 0 ? 0 : kSlopeBit | 1;
  if (op == Op::Cast) return kSlopeBit;
  static const auto table = [] {
    std::array<std::array<unsigned, 2>, std::size(kRows)> found{};
    for (size_t i = 0; i < 2 * found.size(); ++i) {
      const Rule rule = kRows[i / 2].rules[i % 2];
      if (!rule) continue;
      ir::Builder b;
      const auto leaf = [&](uint64_t bit) { return Term(b, b.leaf(Op::Arg, Type::F64, bit)); };
      if (rule(leaf(0), leaf(1), leaf(2), leaf(kResultBit)).builder) found[i / 2][i % 2] = kSlopeBit;
      for (const Value used : b.function().operand_pool) {
        if (b.function()[used].op == Op::Arg) found[i / 2][i % 2] |= b.function()[used].imm;
      }
    }
    return found;
  }();
  return table[static_cast<size_t>(op)][operand];
}

}  // namespace

bool has_derivative(Op op, size_t operand) { return (traits(op, operand) & kSlopeBit) != 0; }

unsigned derivative_inputs(Op op, size_t operand) { return traits(op, operand) & ~kSlopeBit; }

Value times_derivative(ir::Builder& b, const Application& node, size_t operand, Value g, bool masked) {
  const Op op = node.op;
  if (op == Op::Cast) return g;
  const Term factor(b, g);
  if (op == Op::Select) {
    return when({b, operand == 1 ? node.operands[0] : b.unary(Op::Not, node.operands[0])}, factor).value;
  }
  const unsigned inputs = derivative_inputs(op, operand);
  bool varies = false;
  const auto input = [&](unsigned bit, Value value) {
    if ((inputs & bit) == 0) return factor;
    varies |= !b.function().constant(value);
    return Term(b, b.cast(value, b.type_of(g)));
  };
  const Term first = input(1, node.operands.front());
  const Term second = input(2, node.operands.back());
  const Term product =
      kRows[static_cast<size_t>(op)].rules[operand](factor, first, second, input(kResultBit, node.result));
  const bool only_chooses = op == Op::Min || op == Op::Max || op == Op::Minimum || op == Op::Maximum || op == Op::Abs;
  return varies && !only_chooses && (masked || op != Op::Mul) ? when(factor != 0, product).value : product.value;
}

}  // namespace qd::ad

#include "quadrants/core/ir/ops.h"

#include <algorithm>
#include <cmath>

namespace qd::ir {
namespace {

bool less(Type type, uint64_t a, uint64_t b) {
  return is_signed(type) ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
}

uint64_t divide(Type type, uint64_t a, uint64_t b, bool round_down) {
  if (b == 0) return 0;
  if (!is_signed(type)) return a / b;
  const auto sa = static_cast<int64_t>(a);
  const auto sb = static_cast<int64_t>(b);
  if (sb == -1) return 0 - a;
  return sa / sb - (round_down && sa % sb != 0 && (sa < 0) != (sb < 0));
}

#define INT_FOLD(expression)                                           \
  [](Type type, uint64_t a, [[maybe_unused]] uint64_t b) -> uint64_t { \
    [[maybe_unused]] const auto sa = static_cast<int64_t>(a);          \
    [[maybe_unused]] const int bits = bits_of(type);                   \
    return expression;                                                 \
  }
#define REAL_FOLD(expression) [](double a, [[maybe_unused]] double b) -> double { return expression; }
#define BOTH(integer, real) {INT_FOLD(integer), REAL_FOLD(real)}
#define INT(integer) {INT_FOLD(integer), nullptr}
#define REAL(real) {nullptr, REAL_FOLD(real)}
#define NONE {nullptr, nullptr}

constexpr OpInfo kOps[] = {
#define QD_OP(id, name, arity, rule, effect, cycles, fold, ...) \
  {name, arity, TypeRule::rule, Effect::effect, cycles, fold},
#include "quadrants/core/ir/ops.def"
#undef QD_OP
};

constexpr bool takes_integers(TypeRule rule) { return rule != TypeRule::Float && rule != TypeRule::Special; }
constexpr bool takes_floats(TypeRule rule) { return rule != TypeRule::Integer && rule != TypeRule::Special; }

static_assert(std::ranges::all_of(kOps,
                                  [](const OpInfo& op) {
                                    return takes_integers(op.rule) == (op.fold.integer != nullptr) &&
                                           takes_floats(op.rule) == (op.fold.real != nullptr);
                                  }),
              "an op folds exactly the types that it accepts");

}  // namespace

std::span<const OpInfo> op_table() { return kOps; }

std::optional<Op> op_named(std::string_view name) {
  const auto* found = std::ranges::find(kOps, name, &OpInfo::name);
  if (found == std::end(kOps)) return std::nullopt;
  return static_cast<Op>(found - kOps);
}

bool accepts(Op op, Type type) {
  return is_float(type) ? takes_floats(info(op).rule) && !is_fp8(type) : takes_integers(info(op).rule);
}

Number fold(Op op, Number a, Number b) {
  const Type type = result_type(op, a.type);
  if (!is_float(a.type)) return Number::integer(type, info(op).fold.integer(a.type, a.bits, b.bits));
  return Number::real(Type::F64, info(op).fold.real(a.as_real(), b.as_real())).cast(type);
}

}  // namespace qd::ir

#include "quadrants/core/frontend/context.h"

namespace qd::frontend {

using ir::Op;
using Kind = CompileError::Kind;

Context::Context(std::string name, Options options) : options(options), b({.name = std::move(name)}) {}

Scalar Context::literal(Number exact) const {
  const Type type = exact.type == Type::U1 ? Type::U1 : is_float(exact.type) ? options.default_fp : options.default_ip;
  return {type, ir::kNoValue, exact};
}

ir::Value Context::convert(const Scalar& scalar, Type type) {
  if (!scalar.is_literal()) return b.cast(scalar.value, type);
  if (scalar.is_oversized() && is_integer(type) && type != Type::U1 && !scalar.literal.fits(type)) {
    fail(Kind::Type, "the integer {} does not fit {}; give it a type, as in qd.i64(...) or qd.u32(...)",
         Message{}.add_hole(scalar.literal.type).render(std::array{scalar.literal.bits}), name_of(type));
  }
  return b.constant(scalar.literal.cast(type));
}

ir::Value Context::truth(const Tensor& condition, std::string_view role) {
  if (!condition.is_scalar()) {
    fail(Kind::Syntax, "{} must be a scalar, not {}; use any(), all() or qd.select", role, describe(condition.shape));
  }
  if (is_float(condition.type())) {
    fail(Kind::Type, "{} must be an integer or a comparison, not {}", role, name_of(condition.type()));
  }
  return convert(condition.at(0), Type::U1);
}

uint32_t Context::add_site(SiteKind kind, Message message) {
  b.function().sites.push_back({kind, std::move(message), b.location});
  return b.function().sites.size() - 1;
}

void Context::check(SiteKind kind, ir::Value condition, std::string_view text) {
  if (read_guard != ir::kNoValue) condition = b.binary(Op::Or, condition, b.unary(Op::Not, read_guard));
  if (b.function().integer(condition) == 1) return;
  b.emit(Op::Check, Type::Void, std::array{condition}, add_site(kind, Message{}.add_text(text)));
}

void require_arithmetic(std::string_view operation, Type type) {
  if (!is_fp8(type)) return;
  fail(Kind::Type, "'{}' cannot take {}, which is only for storage; cast it first, as in qd.f32(x)", operation,
       name_of(type));
}

Type common_type(std::span<const Scalar> operands) {
  Type type = Type::Void;
  for (const Scalar& operand : operands) {
    if (!operand.is_oversized()) type = promote(type, operand.type);
  }
  return type == Type::Void ? operands.front().type : type;
}

}  // namespace qd::frontend

#include "quadrants/core/frontend/expressions.h"

#include "quadrants/core/float_format.h"

namespace qd::frontend {
namespace {

using ir::Op;
using ir::Value;
using Kind = CompileError::Kind;

constexpr int64_t kMaxElements = 16384;

void require_size(const Shape& shape) {
  if (size_of(shape) < 1 || size_of(shape) > kMaxElements) {
    fail(Kind::Other, "a vector or matrix has 1 to {} elements, not {}", kMaxElements, size_of(shape));
  }
}

Scalar apply_to(Context& c, const Operator& op, std::span<const Scalar> operands) {
  for (const Scalar& operand : operands) {
    if (op.op != Op::Select) require_arithmetic(op.name, operand.type);
  }
  return c.scalar(op.build(c, op, operands));
}

Tensor transform(Context& c, Tensor tensor, auto&& function) {
  for (Scalar& element : tensor.elements) element = c.scalar(function(element));
  return tensor;
}

void add_value(Context& c, const Formatted& piece, Message& message, ir::Values& holes) {
  const Tensor& tensor = piece.value;
  const bool as_float = !piece.spec.empty() && std::string_view("eEfFgG").find(piece.spec.back()) != std::string::npos;
  const Type type = as_float && is_integer(tensor.type()) ? Type::F64 : tensor.type();
  message.add_text(std::string(tensor.shape.size(), '['));
  for (int64_t i = 0; i < std::ssize(tensor.elements); ++i) {
    if (i > 0) message.add_text(i % tensor.shape.back() == 0 ? "], [" : ", ");
    message.add_hole(type, piece.spec);
    holes.push_back(c.convert(tensor.elements[i], type));
  }
  message.add_text(std::string(tensor.shape.size(), ']'));
}

void report(Context& c, Op op, SiteKind kind, ir::Values operands, const Text& text) {
  Message message;
  for (const auto& piece : text) {
    if (const auto* words = std::get_if<std::string>(&piece)) {
      message.add_text(*words);
    } else {
      add_value(c, std::get<Formatted>(piece), message, operands);
    }
  }
  c.b.emit(op, Type::Void, operands, c.add_site(kind, std::move(message)));
}

}  // namespace

Tensor apply(Context& c, const Operator& op, std::span<const Tensor> operands) {
  if (std::ssize(operands) != op.arity) fail(Kind::Syntax, "'{}' takes {} operands", op.name, op.arity);
  Shape shape;
  for (const Tensor& operand : operands) {
    if (operand.is_scalar()) continue;
    if (!shape.empty() && shape != operand.shape) {
      fail(Kind::Type, "'{}' cannot combine {} with {}", op.name, describe(shape), describe(operand.shape));
    }
    shape = operand.shape;
  }
  std::vector<Scalar> elements(size_of(shape));
  std::array<Scalar, 3> scalars;
  for (size_t position = 0; position < elements.size(); ++position) {
    for (size_t i = 0; i < operands.size(); ++i) scalars[i] = operands[i].at(position);
    elements[position] = apply_to(c, op, std::span(scalars).first(operands.size()));
  }
  return {std::move(shape), std::move(elements)};
}

Tensor reduce(Context& c, const Operator& op, const Tensor& tensor) {
  Scalar total = tensor.elements[0];
  for (const Scalar& element : std::span(tensor.elements).subspan(1))
    total = apply_to(c, op, std::array{total, element});
  return total;
}

Tensor matmul(Context& c, const Tensor& left, const Tensor& right) {
  if (left.is_scalar() || right.is_scalar() || left.shape.back() != right.shape.front()) {
    fail(Kind::Other, "cannot multiply {} by {} with @", describe(left.shape), describe(right.shape));
  }
  static const Operator& add = operator_named("add");
  static const Operator& mul = operator_named("mul");
  const int64_t inner = left.shape.back();
  const int64_t columns = size_of(right.shape) / inner;
  Shape shape(left.shape.begin(), left.shape.end() - 1);
  shape.insert(shape.end(), right.shape.begin() + 1, right.shape.end());
  require_size(shape);
  std::vector<Scalar> elements(size_of(shape));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    for (int64_t k = 0; k < inner; ++k) {
      const Scalar term =
          apply_to(c, mul, std::array{left.at(i / columns * inner + k), right.at(k * columns + i % columns)});
      elements[i] = k == 0 ? term : apply_to(c, add, std::array{elements[i], term});
    }
  }
  return {std::move(shape), std::move(elements)};
}

Tensor cast(Context& c, const Tensor& tensor, Type type) {
  return transform(c, tensor, [&](const Scalar& element) { return c.convert(element, type); });
}

Tensor bit_cast(Context& c, const Tensor& tensor, Type type) {
  if (bits_of(tensor.type()) != bits_of(type)) {
    fail(Kind::Type, "bit_cast needs types of one width, not {} and {}", name_of(tensor.type()), name_of(type));
  }
  return transform(c, tensor, [&](const Scalar& element) { return c.b.bit_cast(c.value_of(element), type); });
}

Tensor assemble(Context& c, Shape shape, std::span<const Tensor> parts, std::optional<Type> type) {
  require_size(shape);
  std::vector<Scalar> elements;
  for (const Tensor& part : parts) elements.insert(elements.end(), part.elements.begin(), part.elements.end());
  if (std::ssize(elements) != size_of(shape)) {
    fail(Kind::Other, "{} cannot be made from {} values", describe(shape), elements.size());
  }
  const Type target = type.value_or(common_type(elements));
  for (Scalar& element : elements) {
    if (element.is_literal() && !type && is_float(target)) {
      element = {target, ir::kNoValue, element.literal.cast(Type::F64)};
    } else {
      element = c.scalar(c.convert(element, target));
    }
  }
  return {std::move(shape), std::move(elements)};
}

Tensor random(Context& c, Type type) {
  ir::Builder& b = c.b;
  Value bits = b.emit(Op::Random, Type::U32, {});
  if (bits_of(type) == 64) {
    const Value low = b.cast(b.emit(Op::Random, Type::U32, {}), Type::U64);
    bits = b.binary(Op::Or, b.binary_constant(Op::Shl, b.cast(bits, Type::U64), 32), low);
  }
  const int width = bits_of(b.type_of(bits));
  const int digits = is_float(type) ? precision_of(type) : bits_of(type);
  bits = b.binary_constant(Op::Shr, bits, width - digits);
  if (is_integer(type)) return c.scalar(b.cast(bits, type));
  const Value whole = b.cast(b.cast(bits, make_type(TypeKind::Signed, width)), computing_type(type));
  return c.scalar(b.cast(b.binary_constant(Op::Div, whole, int64_t{1} << digits), type));
}

void print(Context& c, const Text& text) { report(c, Op::Print, SiteKind::Print, {}, text); }

void fail_assertion(Context& c, const Text& text) {
  report(c, Op::Check, SiteKind::Assertion, {c.b.boolean(false)}, text);
}

}  // namespace qd::frontend

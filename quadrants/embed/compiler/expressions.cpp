// Values and the operations on them.
#include "quadrants/core/frontend/expressions.h"

#include <cstring>

#include "quadrants/embed/compiler/trace.h"

namespace quadrants::lang {
namespace {

using namespace detail;

auto loaded(const Place& place, const Where& where) {
  return Trace::at(where, [&](Trace& t) { return t.computed(fe::load(t.c, t.open(place))); });
}

fe::Tensor apply(Trace& t, std::string_view name, std::initializer_list<fe::Tensor> operands) {
  return fe::apply(t.c, fe::operator_named(name), operands);
}

Expr component_of(const Expr& whole, const std::vector<Operand>& indices) {
  const Where& where = where_of(indices.front());
  return Trace::at(where,
                   [&](Trace& t) { return t.expr(fe::component(t.c, t.read({whole, where}), t.read(indices))); });
}

// Gives the value of `build(trace, tensors...)`, at the first operand's line.
Expr derive(const auto& build, const Operand& first, const auto&... rest) {
  return Trace::at(where_of(first), [&](Trace& t) { return t.expr(build(t, t.read(first), t.read(rest)...)); });
}

}  // namespace

Operand::Operand(const Expr& value, Where where) : value_(Access::value(value)), where_(where) {}
Operand::Operand(const Variable& variable, Where where) : value_(loaded(variable, where)), where_(where) {}
Operand::Operand(Element&& element, Where where) : value_(loaded(element, where)), where_(where) {}

Operand::Operand(const void* literal, Type type, Where where) : where_(where) {
  uint64_t word = 0;
  std::memcpy(&word, literal, size_of(internal(type)));
  qd::Number exact = qd::Number::from_word(internal(type), word);
  if (is_float(exact.type)) {
    exact = exact.cast(qd::Type::F64);
  } else if (exact.type != qd::Type::U1 && exact.fits(qd::Type::I64)) {
    exact = exact.cast(qd::Type::I64);
  }
  value_ = Trace::at(where, [&](Trace& t) { return t.computed(t.c.literal(exact)); });
}

Expr::Expr(const Variable& variable, Where where) : value_(loaded(variable, where)) {}
Expr::Expr(Element&& element, Where where) : value_(loaded(element, where)) {}

ValueType Expr::type() const { return value_type(value_->tensor.type(), value_->tensor.shape); }
Expr Expr::operator[](const Operand& index) const { return component_of(*this, {index}); }
Expr Expr::operator()(const Operand& row, const Operand& column) const { return component_of(*this, {row, column}); }

Expr compute(std::string_view operation, const std::vector<Operand>& operands) {
  return Trace::at(operands.empty() ? Where() : where_of(operands.front()),
                   [&](Trace& t) { return t.expr(fe::apply(t.c, fe::operator_named(operation), t.read(operands))); });
}

Expr reduce(std::string_view operation, const Operand& value) {
  return derive(
      [&](Trace& t, const fe::Tensor& tensor) {
        const fe::Operator& op = fe::operator_named(operation);
        if (op.arity != 2) fe::fail(Kind::Syntax, "'{}' does not take two operands", operation);
        return fe::reduce(t.c, op, tensor);
      },
      value);
}

Expr operator/(const Operand& a, const Operand& b) {
  return derive(
      [](Trace& t, const fe::Tensor& x, const fe::Tensor& y) {
        return apply(t, is_integer(x.type()) && is_integer(y.type()) ? "quot" : "div", {x, y});
      },
      a, b);
}

Expr cast(const Operand& value, Type type) {
  return derive([&](Trace& t, const fe::Tensor& x) { return fe::cast(t.c, x, checked_type({type})); }, value);
}

Expr bit_cast(const Operand& value, Type type) {
  return derive([&](Trace& t, const fe::Tensor& x) { return fe::bit_cast(t.c, x, checked_type({type})); }, value);
}

Expr random(Type type, Where where) {
  return Trace::at(where, [&](Trace& t) { return t.expr(fe::random(t.c, checked_type({type}))); });
}

Expr vec(const std::vector<Operand>& parts, Where where) {
  return Trace::at(where, [&](Trace& t) {
    const std::vector<fe::Tensor> tensors = t.read(parts);
    int64_t size = 0;
    for (const fe::Tensor& part : tensors) size += std::ssize(part.elements);
    return t.expr(fe::assemble(t.c, {size}, tensors, {}));
  });
}

Expr mat(int rows, int columns, const std::vector<Operand>& parts, Where where) {
  return Trace::at(where, [&](Trace& t) {
    return t.expr(fe::assemble(t.c, {std::max(rows, 0), std::max(columns, 0)}, t.read(parts), {}));
  });
}

Expr matmul(const Operand& a, const Operand& b) {
  return derive([](Trace& t, const fe::Tensor& x, const fe::Tensor& y) { return fe::matmul(t.c, x, y); }, a, b);
}

Expr transpose(const Operand& matrix) {
  return derive(
      [](Trace& /*trace*/, const fe::Tensor& m) {
        if (m.shape.size() != 2) fe::fail(Kind::Other, "transpose needs a matrix, not {}", fe::describe(m.shape));
        std::vector<int64_t> positions(m.elements.size());
        for (int64_t i = 0; i < std::ssize(positions); ++i) positions[i] = i % m.shape[0] * m.shape[1] + i / m.shape[0];
        return m.gather(positions, {m.shape[1], m.shape[0]});
      },
      matrix);
}

Expr cross(const Operand& a, const Operand& b) {
  return derive(
      [](Trace& t, const fe::Tensor& x, const fe::Tensor& y) {
        if (x.shape != fe::Shape{3} || y.shape != x.shape) fe::fail(Kind::Other, "cross needs two vectors of size 3");
        constexpr std::array<int64_t, 3> kNext{1, 2, 0};
        constexpr std::array<int64_t, 3> kPrevious{2, 0, 1};
        return apply(t, "sub",
                     {apply(t, "mul", {x.gather(kNext, {3}), y.gather(kPrevious, {3})}),
                      apply(t, "mul", {x.gather(kPrevious, {3}), y.gather(kNext, {3})})});
      },
      a, b);
}

Expr norm_sqr(const Operand& value) { return sum({value * value, where_of(value)}); }
Expr norm(const Operand& value) { return sqrt({norm_sqr(value), where_of(value)}); }

}  // namespace quadrants::lang

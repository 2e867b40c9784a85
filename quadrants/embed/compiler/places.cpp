// Parameters, results, variables and array elements.
#include <algorithm>

#include "quadrants/core/frontend/block.h"
#include "quadrants/core/frontend/expressions.h"
#include "quadrants/embed/compiler/trace.h"

namespace quadrants::lang {
namespace {

using namespace detail;

constexpr int kMaxRank = 12;

Element component_of(const Place& whole, const std::vector<Operand>& indices) {
  const Where& where = where_of(indices.front());
  return Access::make<Element>(
      Trace::at(where, [&](Trace& t) { return t.located(fe::component(t.c, t.open(whole), t.read(indices)), where); }));
}

void add_to_interface(Trace& t, qd::aot::Parameter parameter, uint32_t place) {
  t.require_top_level("a parameter");
  std::vector<qd::aot::Parameter>& all = t.interface.parameters;
  const std::string& name = parameter.name;
  if (name.empty() || std::ranges::count(all, name, &qd::aot::Parameter::name) != 0) {
    fe::fail(Kind::Syntax, "each parameter needs a name of its own, and '{}' is not one", name);
  }
  t.inputs.push_back({qd::aot::Input::Source::Parameter, all.size(), place});
  all.push_back(std::move(parameter));
}

}  // namespace

Element Place::operator[](const Operand& index) const { return component_of(*this, {index}); }
Element Place::operator()(const Operand& row, const Operand& column) const {
  return component_of(*this, {row, column});
}

void Place::assign(const Operand& value) const {
  Trace::at(where_of(value), [&](Trace& t) { fe::store(t.c, t.open(*this), t.read(value)); });
}

void Place::operator+=(const Operand& value) const { atomic(Update::Add, *this, value); }
void Place::operator-=(const Operand& value) const { atomic(Update::Sub, *this, value); }
void Place::operator&=(const Operand& value) const { atomic(Update::And, *this, value); }
void Place::operator|=(const Operand& value) const { atomic(Update::Or, *this, value); }
void Place::operator^=(const Operand& value) const { atomic(Update::Xor, *this, value); }

// A factor such as 0.5 must not be converted to an integer place's type first.
void Place::operator*=(const Operand& value) const {
  Trace::at(where_of(value), [&](Trace& t) {
    const fe::Place& place = t.open(*this);
    const fe::Tensor& factor = t.read(value);
    const qd::Type product = promote(place.type, factor.type());
    if (product == place.type || !is_float(product)) {
      fe::atomic(t.c, qd::Combine::Mul, place, factor);
    } else if (t.c.b.function().arrays[place.array].space == qd::ir::Space::Local) {
      fe::store(t.c, place, fe::apply(t.c, fe::operator_named("mul"), std::array{fe::load(t.c, place), factor}));
    } else {
      fe::scale(t.c, place, factor, product);
    }
  });
}

void Place::operator/=(const Operand& value) const {
  const Where& where = where_of(value);
  const Expr old = Trace::at(where, [&](Trace& t) { return t.expr(fe::load(t.c, t.open(*this))); });
  assign({Operand(old, where) / value, where});
}

// NOLINTNEXTLINE(performance-noexcept-move-constructor): it moves nothing.
void Element::operator=(Element&& other) && {
  const Where where = Access::place<Place>(other)->where;
  assign({std::move(other), where});
}

Variable::Variable(const Operand& initial)
    : Place(Trace::at(where_of(initial), [&](Trace& t) {
        return t.located(fe::declare(t.c, {}, t.read(initial), t.c.b.depth()), where_of(initial));
      })) {}

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
void Variable::operator=(const Variable& other) const { assign({other, Access::place<Place>(*this)->where}); }

Expr Array::extent(int axis, Where where) const {
  return Trace::at(where, [&](Trace& t) {
    t.require_open({kernel_, region_});
    const qd::ir::Array& array = t.c.b.function().arrays[id_];
    if (axis < 0 || static_cast<size_t>(axis) >= array.rank() - array.element_rank) {
      fe::fail(Kind::Index, "'{}' has no axis {}", array.name, axis);
    }
    return t.expr(t.c.scalar(t.c.b.extent(id_, axis)));
  });
}

Element Array::at(const std::vector<Operand>& indices, Where where) const {
  return Access::make<Element>(Trace::at(where, [&](Trace& t) {
    t.require_open({kernel_, region_});
    return t.located(fe::element(t.c, id_, t.read(indices)), where);
  }));
}

Element Array::operator[](const Operand& i) const { return at({i}, where_of(i)); }
Element Array::operator()(const Operand& i, const Operand& j) const { return at({i, j}, where_of(i)); }
Element Array::operator()(const Operand& i, const Operand& j, const Operand& k) const {
  return at({i, j, k}, where_of(i));
}

Expr parameter(std::string name, ValueType type, Where where) {
  return Trace::at(where, [&](Trace& t) {
    const qd::Type scalar = checked_type(type);
    add_to_interface(t, {std::move(name), scalar, type.shape()}, t.c.b.function().argument_slots);
    return t.expr(fe::add_parameter(t.c, scalar, type.shape()).value);
  });
}

Array array_parameter(std::string name, ValueType element, int rank, Where where) {
  return Trace::at(where, [&](Trace& t) {
    if (rank < 0 || rank > kMaxRank) fe::fail(Kind::Other, "an array has 0 to {} axes, not {}", kMaxRank, rank);
    const Shape shape = element.shape();
    qd::ir::Array array{.name = name,
                        .type = checked_type(element),
                        .axes = std::vector<qd::ir::Axis>(rank),
                        .element_rank = static_cast<uint32_t>(shape.size())};
    for (const int64_t extent : shape) array.axes.push_back({.extent = extent});
    add_to_interface(t, {std::move(name), array.type, shape, true, static_cast<uint32_t>(rank)}, t.array_parameters);
    ++t.array_parameters;
    return Access::make<Array>(t.scope().kernel, fe::add_array_parameter(t.c, std::move(array)), t.scope().region);
  });
}

Array shared_array(ValueType element, const Shape& shape, Where where) {
  return Trace::at(where, [&](Trace& t) {
    const qd::ir::ArrayId id = fe::declare_shared(t.c, "a shared array", checked_type(element), shape, element.shape());
    return Access::make<Array>(t.scope().kernel, id, t.scope().region);
  });
}

void result(const Operand& value) {
  Trace::at(where_of(value), [&](Trace& t) {
    t.require_top_level("a result");
    const fe::Tensor& tensor = t.read(value);
    fe::add_result(t.c, tensor);
    t.interface.result.parts.push_back({qd::aot::Result::Kind::Value, {}, tensor.type(), tensor.shape});
  });
}

Expr atomic(Update update, const Place& place, const Operand& value) {
  using enum qd::Combine;
  static constexpr std::array kCombines{Add, Add, Mul, Min, Max, And, Or, Xor, Replace};
  return Trace::at(where_of(value), [&](Trace& t) {
    const fe::Place& target = t.open(place);
    fe::Tensor operand = t.read(value);
    if (update == Update::Sub) {
      operand = fe::apply(t.c, fe::operator_named("neg"), std::array{fe::cast(t.c, operand, target.type)});
    }
    return t.expr(fe::atomic(t.c, kCombines.at(static_cast<size_t>(update)), target, operand));
  });
}

Expr compare_and_swap(const Place& place, const Operand& expected, const Operand& desired) {
  return Trace::at(where_of(expected), [&](Trace& t) {
    return t.expr(fe::compare_swap(t.c, t.open(place), t.read(expected), t.read(desired)));
  });
}

}  // namespace quadrants::lang

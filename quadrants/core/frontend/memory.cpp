#include "quadrants/core/frontend/memory.h"

#include <algorithm>

#include "quadrants/core/frontend/expressions.h"

namespace qd::frontend {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;
using Kind = CompileError::Kind;

const ir::Array& array_of(const Context& c, ir::ArrayId id) { return c.b.function().arrays[id]; }

std::string label(const ir::Array& array) { return array.name.empty() ? "a temporary value" : "'" + array.name + "'"; }

// An index keeps its value until it is checked, so it is i32 or, if it may not fit that, i64.
Values flatten_indices(Context& c, std::span<const Tensor> indices) {
  Values flat;
  for (const Tensor& index : indices) {
    if (is_float(index.type())) fail(Kind::Type, "an index must be an integer, not {}", name_of(index.type()));
    for (const Scalar& part : index.elements) {
      const bool narrow = part.is_literal() ? part.literal.fits(Type::I32) : promote(part.type, Type::I32) == Type::I32;
      flat.push_back(c.convert(part, narrow ? Type::I32 : Type::I64));
    }
  }
  return flat;
}

void check_index(Context& c, const ir::Array& array, std::string_view axis, Value index, Value extent,
                 int64_t origin = 0) {
  const Type type = c.b.type_of(index);
  const auto site = static_cast<uint32_t>(c.b.function().sites.size());
  const Value check = c.b.emit(Op::CheckIndex, Type::Void, std::array{index, c.b.cast(extent, type)}, site);
  if (check == ir::kNoValue || c.b.function()[check].imm != site) return;
  Message message{.origin = origin};
  message.add_text("index ").add_hole(type).add_text(
      fmt::format(" is out of bounds for {} of {}, whose {}extent is ", axis, label(array),
                  origin == 0 ? "" : fmt::format("offset is {} and whose ", origin)));
  c.add_site(SiteKind::Bounds, message.add_hole(type));
}

Value is_in_window(Context& c, const Numbering& numbering) {
  if (numbering.index == ir::kNoValue) return c.b.boolean(true);
  return c.b.in_range(numbering.index, numbering.window.size);
}

void check_window(Context& c, const Place& place) {
  const Value inside = is_in_window(c, place.numbering);
  if (c.b.function().integer(inside) == 1) return;
  const auto& [origin, window, index] = place.numbering;
  Message message;
  message.add_text("index ").add_hole(c.b.type_of(index));
  message.add_text(
      fmt::format(" is out of bounds for a view of {}, whose offset is ", label(array_of(c, place.array))));
  message.add_hole(Type::I32).add_text(" and whose size is ").add_hole(Type::I32);
  c.b.emit(Op::Check, Type::Void, std::array{inside, index, window.offset, window.size},
           c.add_site(SiteKind::Bounds, std::move(message)));
}

// The indices of a place's element at `position`, unchecked.
Values indices_of(const Place& place, int64_t position) {
  const int64_t rank = std::ssize(place.components) / size_of(place.shape);
  Values indices = place.outer;
  indices.insert(indices.end(), place.components.begin() + position * rank,
                 place.components.begin() + (position + 1) * rank);
  return indices;
}

// Calls `visit(axis, index, extent)` for each index that is not a constant in range.
void for_each_doubtful_index(Context& c, const Place& place, auto&& visit) {
  for (int64_t position = 0; position < size_of(place.shape); ++position) {
    const Values indices = indices_of(place, position);
    for (size_t axis = position == 0 ? 0 : place.outer.size(); axis < indices.size(); ++axis) {
      const int64_t constant = c.b.function().integer(indices[axis]).value_or(-1);
      if (constant >= 0 && constant < array_of(c, place.array).axes[axis].extent) continue;
      visit(axis, indices[axis], c.b.extent(place.array, axis));
    }
  }
}

void check_place(Context& c, const Place& place) {
  if (!c.options.check_bounds) return;
  check_window(c, place);
  const size_t outer = place.outer.size();
  const Shape& origin = place.numbering.origin;
  for_each_doubtful_index(c, place, [&](size_t axis, Value index, Value extent) {
    const bool of_element = outer > 0 && axis >= outer;
    check_index(c, array_of(c, place.array),
                fmt::format("{}axis {}", of_element ? "element " : "", of_element ? axis - outer : axis), index, extent,
                axis < origin.size() ? origin[axis] : 0);
  });
}

// Emits `op` on each element of a checked place. All operands are computed first, so the accesses stand together.
Tensor access(Context& c, Op op, Combine combine, const Place& place, std::span<const Tensor> values,
              std::optional<Type> value_type = {}) {
  std::vector<Values> operands;
  for (int64_t position = 0; position < size_of(place.shape); ++position) {
    Values& list = operands.emplace_back(indices_of(place, position));
    for (Value& index : list) index = c.b.cast(index, Type::I32);
    for (const Tensor& value : values) list.push_back(c.convert(value.at(position), value_type.value_or(place.type)));
  }
  std::vector<Scalar> results;
  results.reserve(operands.size());
  for (const Values& list : operands) {
    results.push_back(c.scalar(c.b.emit(op, op == Op::Store ? Type::Void : place.type, list, place.array, combine)));
  }
  return {place.shape, std::move(results)};
}

// LLVM takes quadratic time over a long run of stores.
constexpr int64_t kMaxUnrolledFill = 512;

void fill_in_loop(Context& c, ir::ArrayId array, Value value, Values indices) {
  if (indices.size() == array_of(c, array).rank()) return c.b.store(array, indices, value);
  const std::array bounds{c.b.constant(Type::I32, 0), c.b.extent(array, indices.size())};
  indices.push_back(c.b.open_region(std::array{Type::I32})[0]);
  fill_in_loop(c, array, value, std::move(indices));
  c.b.make_control(Op::For, bounds, c.b.close_region({c.b.boolean(true)}));
}

Tensor write(Context& c, Op op, Combine combine, const Place& place, std::span<const Tensor> values,
             std::optional<Type> value_type = {}) {
  for (const Tensor& value : values) {
    if (value.shape != place.shape && !value.is_scalar()) {
      fail(Kind::Type, "cannot assign {} to {}", describe(value.shape), describe(place.shape));
    }
  }
  check_place(c, place);
  return access(c, op, combine, place, values, value_type);
}

// A read for a select's arm: out of range, it fails only if the arm is chosen, and otherwise gives zero.
Tensor guarded_load(Context& c, const Place& place, Op op) {
  Value valid = is_in_window(c, place.numbering);
  for_each_doubtful_index(c, place, [&](size_t, Value index, Value extent) {
    valid = c.b.binary(Op::And, valid, c.b.in_range(index, extent));
  });
  if (c.b.function().integer(valid) == 1) return access(c, op, Combine::Add, place, {});
  c.b.open_region();
  check_place(c, place);
  c.b.make_if(c.read_guard, c.b.close_region());
  c.b.open_region();
  Tensor loaded = access(c, op, Combine::Add, place, {});
  Values yields;
  for (const Scalar& element : loaded.elements) yields.push_back(element.value);
  const Values zeros(yields.size(), c.b.constant(place.type, 0));
  const Values results = c.b.make_if(valid, c.b.close_region(yields), {.yields = zeros});
  for (size_t i = 0; i < results.size(); ++i) loaded.elements[i].value = results[i];
  return loaded;
}

Place whole_element(Context& c, ir::ArrayId id, Values outer) {
  const ir::Array& array = array_of(c, id);
  Place place{.array = id, .type = array.type, .outer = std::move(outer)};
  for (const ir::Axis& axis : std::span(array.axes).last(array.element_rank)) place.shape.push_back(axis.extent);
  for (int64_t position = 0; !place.shape.empty() && position < size_of(place.shape); ++position) {
    if (place.shape.size() == 2) place.components.push_back(c.b.constant(Type::I32, position / place.shape[1]));
    place.components.push_back(c.b.constant(Type::I32, position % place.shape.back()));
  }
  return place;
}

Values component_indices(Context& c, const Shape& shape, std::span<const Tensor> indices) {
  Values flat = flatten_indices(c, indices);
  if (shape.empty()) fail(Kind::Type, "a scalar cannot be indexed");
  // A single column may be indexed like a vector.
  if (flat.size() == 1 && shape.size() == 2 && shape[1] == 1) flat.push_back(c.b.constant(Type::I32, 0));
  if (flat.size() != shape.size()) {
    fail(Kind::Index, "{} takes {} {}, not {}", describe(shape), shape.size(), shape.size() == 1 ? "index" : "indices",
         flat.size());
  }
  return flat;
}

// The row-major position, if all indices are constants in range. One out of range fails only if it is reached.
std::optional<int64_t> fixed_position(const Context& c, const Shape& shape, const Values& indices) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto index = c.b.function().integer(indices[axis]);
    if (!index || *index < 0 || *index >= shape[axis]) return std::nullopt;
    position = position * shape[axis] + *index;
  }
  return position;
}

// Picks a component of a slice or swizzle by a run-time index.
Values select_component(Context& c, const Place& place, const Values& indices) {
  Value wanted = c.b.constant(Type::I32, 0);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (c.options.check_bounds) {
      check_index(c, array_of(c, place.array), "a slice", indices[axis], c.b.constant(Type::I32, place.shape[axis]));
    }
    wanted = c.b.binary(Op::Add, c.b.binary_constant(Op::Mul, wanted, place.shape[axis]),
                        c.b.cast(indices[axis], Type::I32));
  }
  Values chosen = place.gather(std::array<int64_t, 1>{0}, {}).components;
  for (int64_t position = 1; position < size_of(place.shape); ++position) {
    for (size_t axis = 0; axis < chosen.size(); ++axis) {
      const Value candidate = place.components[position * chosen.size() + axis];
      const Type type = promote(c.b.type_of(candidate), c.b.type_of(chosen[axis]));
      chosen[axis] = c.b.select(c.b.binary_constant(Op::Eq, wanted, position), c.b.cast(candidate, type),
                                c.b.cast(chosen[axis], type));
    }
  }
  return chosen;
}

}  // namespace

Place Place::gather(std::span<const int64_t> positions, Shape new_shape) const {
  const size_t rank = components.size() / size_of(shape);
  Place picked{array, type, std::move(new_shape), outer, {}, numbering};
  for (const int64_t position : positions) {
    for (size_t axis = 0; axis < rank; ++axis) picked.components.push_back(components.at(position * rank + axis));
  }
  return picked;
}

Place join(Shape shape, std::span<const Place> components) {
  Place joined = components.front();
  joined.shape = std::move(shape);
  for (const Place& next : components.subspan(1)) {
    joined.components.insert(joined.components.end(), next.components.begin(), next.components.end());
  }
  return joined;
}

ScalarParameter add_parameter(Context& c, Type type, const Shape& shape) {
  uint32_t& next_slot = c.b.function().argument_slots;
  const uint32_t first = next_slot;
  std::vector<Scalar> elements(size_of(shape));
  for (Scalar& element : elements) element = c.scalar(c.b.leaf(Op::Arg, type, next_slot++));
  return {first, {shape, std::move(elements)}};
}

ir::ArrayId add_array_parameter(Context& c, ir::Array array) {
  ir::Function& function = c.b.function();
  array.space = ir::Space::Argument;
  array.slot = function.argument_slots;
  function.argument_slots += array.has_fixed_layout() ? 1 : 1 + 2 * array.rank();
  return function.add_array(std::move(array));
}

void add_result(Context& c, const Tensor& value) {
  for (const Scalar& element : value.elements) {
    const ir::ArrayId slot = c.b.function().add_array(ir::Array::packed("result", element.type, ir::Space::Frame, {}));
    c.b.function().results.push_back(slot);
    c.b.store(slot, {}, c.value_of(element));
  }
}

Place declare(Context& c, std::string name, const Tensor& initial, size_t depth) {
  ir::Array array = ir::Array::packed(std::move(name), initial.type(), ir::Space::Local, initial.shape);
  array.element_rank = initial.shape.size();
  Place place = whole_element(c, c.b.declare(std::move(array), depth), {});
  const auto is_first = [&](const Scalar& each) { return c.value_of(each) == c.value_of(initial.at(0)); };
  if (size_of(initial.shape) > kMaxUnrolledFill && std::ranges::all_of(initial.elements, is_first)) {
    fill_in_loop(c, place.array, c.value_of(initial.at(0)), {});
  } else {
    access(c, Op::Store, Combine::Add, place, std::span(&initial, 1));
  }
  return place;
}

Place raise_flag(Context& c, size_t depth) {
  const ir::ArrayId flag = c.b.declare_scalar(Type::U1, depth, c.b.boolean(false));
  c.b.store(flag, {}, c.b.boolean(true));
  return whole_element(c, flag, {});
}

Place element(Context& c, ir::ArrayId array, std::span<const Tensor> indices, Numbering numbering) {
  Values outer = flatten_indices(c, indices);
  const size_t rank = array_of(c, array).rank() - array_of(c, array).element_rank;
  if (outer.size() != rank) {
    fail(Kind::Index, "{} has rank {}, but is given {} {}", label(array_of(c, array)), rank, outer.size(),
         outer.size() == 1 ? "index" : "indices");
  }
  for (size_t axis = 0; axis < rank && c.clamped_arrays.contains(array); ++axis) {
    const Value extent = numbering.window.size == ir::kNoValue ? c.b.extent(array, axis) : numbering.window.size;
    const Value last = c.b.cast(c.b.binary_constant(Op::Sub, extent, 1), c.b.type_of(outer[axis]));
    outer[axis] = c.b.binary_constant(Op::Max, c.b.binary(Op::Min, outer[axis], last), 0);
  }
  // An index that wraps here is out of range afterwards too, because each valid one fits an i32.
  for (size_t axis = 0; axis < numbering.origin.size(); ++axis) {
    outer.at(axis) = c.b.binary_constant(Op::Sub, outer.at(axis), numbering.origin[axis]);
  }
  if (numbering.window.offset != ir::kNoValue) {
    numbering.index = outer.at(0);
    outer[0] = c.b.binary(Op::Add, outer[0], c.b.cast(numbering.window.offset, c.b.type_of(outer[0])));
  }
  Place place = whole_element(c, array, std::move(outer));
  place.numbering = std::move(numbering);
  return place;
}

Place component(Context& c, const Place& place, std::span<const Tensor> indices) {
  Values flat = component_indices(c, place.shape, indices);
  if (const auto position = fixed_position(c, place.shape, flat)) return place.gather(std::array{*position}, {});
  const Place whole = whole_element(c, place.array, {});
  const bool is_whole = whole.shape == place.shape && whole.components == place.components;
  if (!is_whole) flat = select_component(c, place, flat);
  return {place.array, place.type, {}, place.outer, std::move(flat), place.numbering};
}

Tensor component(Context& c, const Tensor& tensor, std::span<const Tensor> indices) {
  const Values flat = component_indices(c, tensor.shape, indices);
  if (const auto position = fixed_position(c, tensor.shape, flat)) return tensor.at(*position);
  return load(c, component(c, declare(c, {}, tensor, c.b.depth()), indices));
}

Tensor load(Context& c, const Place& place, Op op) {
  if (c.read_guard != ir::kNoValue) return guarded_load(c, place, op);
  check_place(c, place);
  return access(c, op, Combine::Add, place, {});
}

void store(Context& c, const Place& place, const Tensor& value) {
  write(c, Op::Store, Combine::Add, place, std::span(&value, 1));
}

Tensor atomic(Context& c, Combine combine, const Place& place, const Tensor& value) {
  if (combine != Combine::Replace) require_arithmetic(info(ir::op_of(combine)).name, place.type);
  if (combine != Combine::Replace && !accepts(ir::op_of(combine), place.type)) {
    fail(Kind::Type, "'{}' needs an integer target, not {}", info(ir::op_of(combine)).name, name_of(place.type));
  }
  // Converting a sum to a truth value is an or.
  if (place.type == Type::U1 && combine == Combine::Add) combine = Combine::Or;
  // A negative float would saturate to zero on its way to an unsigned type.
  if (combine == Combine::Add && is_unsigned(place.type) && is_float(value.type())) {
    return atomic(c, combine, place, cast(c, value, Type::I64));
  }
  return write(c, Op::Atomic, combine, place, std::span(&value, 1));
}

void scale(Context& c, const Place& place, const Tensor& factor, Type product) {
  write(c, Op::Atomic, Combine::Mul, place, std::span(&factor, 1), product);
}

Tensor compare_swap(Context& c, const Place& place, const Tensor& expected, const Tensor& desired) {
  if (is_float(place.type)) fail(Kind::Type, "atomic_cas needs an integer target, not {}", name_of(place.type));
  return write(c, Op::CompareSwap, Combine::Add, place, std::array{expected, desired});
}

}  // namespace qd::frontend

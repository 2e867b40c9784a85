#include "quadrants/core/graph/elements.h"

#include <algorithm>

#include "quadrants/core/autodiff/derivatives.h"
#include "quadrants/core/frontend/operators.h"
#include "quadrants/core/graph/gradients.h"

namespace qd::graph {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

// An f32 sum moves to an f64 total after this many terms. Those of a row are spread over lanes or threads.
constexpr int64_t kRowTermsInBlock = 1024;
constexpr int64_t kColumnTermsInBlock = 64;
constexpr int kMaxGuardedCopies = 4;

}  // namespace

Elements::Elements(const StageSource& source, KernelWriter& writer)
    : graph_(source.graph), views_(source.views), stage_(source.stage), w_(writer), b_(writer.b) {}

const View* Elements::view_of(NodeId id) { return id != stage_.root && views_.of(id) ? &*views_.of(id) : nullptr; }

Values Elements::spread(NodeId id, const Values& loops) {
  const Shape& shape = graph_[id].shape;
  return across_unit_axes(graph_, loops, graph_.long_extents(shape), shape, w_.index_constant(0));
}

Elements::Place Elements::normalised(NodeId id, Place place) {
  if (graph_.is_single(id)) return {spread(id, {})};
  for (size_t axis = 0; !place.is_position && axis < place.indices.size(); ++axis) {
    if (graph_.is_unit(graph_[id].shape[axis])) place.indices[axis] = w_.index_constant(0);
  }
  return place;
}

Value Elements::at(NodeId id, Values indices) { return find(id, {std::move(indices)}); }

Value Elements::at_position(NodeId id, Value position) { return find(id, {{position}, true}); }

void Elements::provide(NodeId id, Values indices, Value value) {
  known_[{id, normalised(id, {std::move(indices)}), ir::kNoValue}] = value;
}

void Elements::write_root(const Values& loops) {
  const Values indices = spread(stage_.root, loops);
  w_.store(*views_.of(stage_.root), indices, at(stage_.root, indices));
}

bool Elements::is_flat(NodeId id) {
  if (const auto found = is_flat_.find(id); found != is_flat_.end()) return found->second;
  const Node& node = graph_[id];
  const auto follows = [&](NodeId input) {
    return graph_.is_single(input) || ((node.kind == Kind::Reshape ||
                                        graph_.long_extents(graph_[input].shape) == graph_.long_extents(node.shape)) &&
                                       is_flat(input));
  };
  if (const View* view = view_of(id)) return is_flat_[id] = views_.flattened(*view).has_value();
  HostValues& host = graph_.host;
  return is_flat_[id] =
             (node.broadcasts_inputs() || node.kind == Kind::Reshape) && std::ranges::all_of(node.inputs, follows) &&
             host.holds(host.apply_constant(Op::Le, host.product(graph_.long_extents(node.shape)), INT32_MAX));
}

Value Elements::find(NodeId id, Place place) {
  place = normalised(id, std::move(place));
  // What may fail is computed for each arm of `where` that it is under. Nested ones would multiply without a limit.
  const Value outer_guard = w_.c.read_guard;
  const bool is_guarded = outer_guard != ir::kNoValue && graph_.may_fail(id) &&
                          (graph_[id].kind != Kind::Where || ++guarded_copies_[id] <= kMaxGuardedCopies);
  const auto [entry, is_new] = known_.try_emplace({id, place, is_guarded ? outer_guard : ir::kNoValue});
  if (!is_new && b_.is_visible(entry->second)) return entry->second;
  if (const View* view = view_of(id))
    return entry->second = w_.load(place.is_position ? *views_.flattened(*view) : *view, place.indices);
  const View& result = *views_.of(stage_.root);
  const auto in_result = [&] {
    return across_unit_axes(graph_, place.indices, graph_[id].shape, result.extents, w_.index_constant(0));
  };
  if (id == stage_.kept && has_kept_) return entry->second = w_.load(result, in_result());

  if (!is_guarded) w_.c.read_guard = ir::kNoValue;
  entry->second = compute(id, place);
  w_.c.read_guard = outer_guard;
  if (id == stage_.kept) {
    w_.store(result, in_result(), entry->second);
    has_kept_ = true;
  }
  return entry->second;
}

Value Elements::operand(NodeId id, const Place& place) {
  if (place.is_position) return find(id, place);
  return at(id, {place.indices.end() - graph_[id].rank(), place.indices.end()});
}

Value Elements::chosen(const Node& where, const Place& place) {
  const Value condition = operand(where.inputs[0], place);
  const Value outer = w_.c.read_guard;
  const auto arm = [&](NodeId id, Value taken) {
    w_.c.read_guard = outer == ir::kNoValue ? taken : b_.binary(Op::And, outer, taken);
    return operand(id, place);
  };
  const Value yes = arm(where.inputs[1], condition);
  return b_.select(condition, yes, arm(where.inputs[2], b_.unary(Op::Not, condition)));
}

Value Elements::reshaped(NodeId id, const Values& indices) {
  const NodeId input = graph_[id].inputs[0];
  const Shape& to = graph_[id].shape;
  const Shape& from = graph_[input].shape;
  if (graph_.keeps_axes(id)) return at(input, across_unit_axes(graph_, indices, to, from, w_.index_constant(0)));
  HostValues& host = graph_.host;
  const Type type = host.holds(host.apply_constant(Op::Le, host.product(to), INT32_MAX)) ? Type::I32 : Type::I64;
  const auto extent = [&](HostValue value) { return w_.passed(host.cast(value, type)); };
  Value position = b_.constant(type, 0);
  for (size_t axis = 0; axis < to.size(); ++axis)
    position = b_.binary(Op::Add, b_.binary(Op::Mul, position, extent(to[axis])), b_.cast(indices[axis], type));
  if (type == Type::I32 && is_flat(input)) return at_position(input, position);
  Values source(from.size());
  for (size_t axis = from.size(); axis-- > 0;) {
    const Value rest = axis == 0 ? b_.constant(type, 0) : b_.binary(Op::Quot, position, extent(from[axis]));
    source[axis] = b_.cast(b_.binary(Op::Sub, position, b_.binary(Op::Mul, rest, extent(from[axis]))), Type::I32);
    position = rest;
  }
  return at(input, std::move(source));
}

Value Elements::padded(const Node& pad, Values indices) {
  const Shape& extents = graph_[pad.inputs[0]].shape;
  Value inside = b_.boolean(true);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (graph_.host.canonical(extents[axis]) == graph_.host.canonical(pad.shape[axis])) continue;
    indices[axis] = b_.binary(Op::Sub, indices[axis], w_.index(pad.values[axis]));
    inside = b_.binary(Op::And, inside, b_.binary(Op::Le, w_.index_constant(0), indices[axis]));
    inside = b_.binary(Op::And, inside, b_.binary(Op::Lt, indices[axis], w_.index(extents[axis])));
  }
  const Value fill = at(pad.inputs[1], {});
  return w_.choose(inside, [&] { return at(pad.inputs[0], indices); }, fill);
}

Value Elements::compute(NodeId id, const Place& place) {
  const Node& node = graph_[id];
  Values indices = place.indices;
  switch (node.kind) {
    case Kind::Scalar:
      return w_.passed(node.values[0]);
    case Kind::Elementwise: {
      std::vector<frontend::Scalar> operands;
      for (const NodeId input : node.inputs) operands.push_back(w_.c.scalar(operand(input, place)));
      b_.location = graph_.location_of(id);
      const frontend::Operator& op = frontend::operator_named(node.name);
      return b_.cast(op.build(w_.c, op, operands), node.type);
    }
    case Kind::Derivative: {
      Values values;
      for (const NodeId input : node.inputs) values.push_back(operand(input, place));
      return ad::times_derivative(b_, {differentiated_as(node), std::span(values).subspan(2), values[1]},
                                  node.numbers[0], values[0], true);
    }
    case Kind::Cast:
    case Kind::Copy:
      return b_.cast(operand(node.inputs[0], place), node.type);
    case Kind::BitCast:
      return b_.bit_cast(operand(node.inputs[0], place), node.type);
    case Kind::Where:
      return chosen(node, place);
    case Kind::Permute:
      for (size_t axis = 0; axis < indices.size(); ++axis) indices[node.numbers[axis]] = place.indices[axis];
      return at(node.inputs[0], indices);
    case Kind::Slice:
      for (size_t axis = 0; axis < indices.size(); ++axis) {
        indices[axis] = b_.binary(Op::Add, b_.binary_constant(Op::Mul, indices[axis], node.numbers[axis]),
                                  w_.index(node.values[axis]));
      }
      return at(node.inputs[0], indices);
    case Kind::Reshape:
      return place.is_position ? find(node.inputs[0], place) : reshaped(id, indices);
    case Kind::Pad:
      return padded(node, indices);
    case Kind::Reduce:
      return Reducer(b_, node.combine, node.type).result(partial_reduction(id, indices, {}));
    default:
      throw InternalError("nothing provides " + graph_.listing(id));
  }
}

Values Elements::along(Value extent, const std::optional<Team>& team, const Values& initial,
                       const KernelWriter::Round& round) {
  if (!team) return w_.repeat(w_.index_constant(0), extent, initial, round);
  const Value left = b_.binary(Op::Sub, b_.binary_constant(Op::Sub, extent, 1), team->member);
  const Value turns = b_.binary_constant(Op::Add, b_.binary(Op::FloorDiv, left, team->size), 1);
  return w_.repeat(w_.index_constant(0), b_.select(team->has_row, turns, w_.index_constant(0)), initial,
                   [&](Value turn, const Values& carried) {
                     return round(b_.binary(Op::Add, b_.binary(Op::Mul, turn, team->size), team->member), carried);
                   });
}

// Loops over the reduced axes from `level` on. A sum in blocks carries an f64 through all but the innermost loop.
Value Elements::accumulate(NodeId id, size_t level, Values indices, Value partial, const std::optional<Team>& team) {
  const Node& reduce = graph_[id];
  const Reducer reducer(b_, reduce.combine, reduce.type);
  const int64_t axis = reduce.numbers[level];
  const Value extent = w_.index(graph_[reduce.inputs[0]].shape[axis]);
  const auto add_term = [&](Value index, const Values& carried) {
    indices[axis] = index;
    if (level + 1 < reduce.numbers.size()) return Values{accumulate(id, level + 1, indices, carried[0], team)};
    return Values{reducer.merge(carried[0], reducer.term(at(reduce.inputs[0], indices)))};
  };
  const auto add_run = [&](Value run, int64_t length, Value start) {
    const Value begin = b_.binary_constant(Op::Mul, run, length);
    const Value count = b_.binary_constant(Op::Min, b_.binary(Op::Sub, extent, begin), length);
    return along(count, team, {start}, [&](Value offset, const Values& carried) {
      return add_term(b_.binary(Op::Add, offset, begin), carried);
    })[0];
  };
  if (reduce.block != 0) return add_run(indices[axis], reduce.block, partial);
  if (level + 1 < reduce.numbers.size()) return along(extent, {}, {partial}, add_term)[0];
  if (!reducer.needs_blocks()) return along(extent, team, {partial}, add_term)[0];
  const int64_t terms = graph_.reduces_columns(id) && !team ? kColumnTermsInBlock : kRowTermsInBlock;
  const Value runs = w_.index(graph_.host.divide_up(graph_[reduce.inputs[0]].shape[axis], graph_.host.integer(terms)));
  return along(runs, {}, {partial}, [&](Value run, const Values& total) {
    return Values{reducer.merge(total[0], b_.cast(add_run(run, terms, reducer.start()), Type::F64))};
  })[0];
}

Value Elements::partial_reduction(NodeId id, Values indices, const std::optional<Team>& team) {
  const Node& reduce = graph_[id];
  const Reducer reducer(b_, reduce.combine, reduce.type);
  const Type carried = reducer.needs_blocks() && reduce.block == 0 ? Type::F64 : reducer.partial_type();
  return b_.cast(accumulate(id, 0, std::move(indices), b_.cast(reducer.start(), carried), team),
                 reducer.partial_type());
}

}  // namespace qd::graph

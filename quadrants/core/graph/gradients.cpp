#include "quadrants/core/graph/gradients.h"

#include <algorithm>
#include <numeric>

#include "quadrants/core/autodiff/derivatives.h"
#include "quadrants/core/frontend/operators.h"
#include "quadrants/core/graph/contractions.h"
#include "quadrants/core/graph/elementwise.h"
#include "quadrants/core/graph/movement.h"

namespace qd::graph {
namespace {

using ir::Op;

// An adjoint has its node's shape, and its computing type.
class Reversal {
 public:
  explicit Reversal(Graph& graph) : g_(graph), host_(graph.host), adjoints_(graph.size()) {}

  void add(NodeId id, NodeId adjoint) {
    adjoint = cast(g_, unbroadcast(adjoint, id), computing_type(g_[id].type));
    adjoints_[id] = adjoints_[id] ? apply("add", {*adjoints_[id], adjoint}) : adjoint;
  }

  void pass_back(NodeId id, size_t position) {
    if (!adjoints_[id]) return;
    if (const auto adjoint = of_input(id, position, *adjoints_[id])) add(g_[id].inputs[position], *adjoint);
  }

  NodeId result(NodeId id) {
    return adjoints_[id] ? cast(g_, *adjoints_[id], g_[id].type)
                         : broadcast_to(g_, constant(g_, g_[id].type, 0), g_[id].shape);
  }

 private:
  NodeId apply(std::string_view name, Nodes operands) { return elementwise(g_, name, std::move(operands)); }
  NodeId number(NodeId like, double value) { return constant(g_, g_[like].type, value); }
  NodeId sum(NodeId x, const std::vector<int64_t>& axes) { return reduce(g_, Combine::Add, x, axes, true); }

  NodeId transposed(NodeId x) {
    std::vector<int64_t> axes(g_[x].rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes.back(), axes[axes.size() - 2]);
    return permute_dims(g_, x, std::move(axes));
  }

  NodeId unbroadcast(NodeId adjoint, NodeId id) {
    const Shape& shape = g_[id].shape;
    const int64_t added = std::ssize(g_[adjoint].shape) - std::ssize(shape);
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < std::ssize(g_[adjoint].shape); ++axis) {
      if (axis < added || g_.is_unit(shape[axis - added])) axes.push_back(axis);
    }
    return drop_axes(g_, sum(adjoint, axes), std::span(axes).first(added));
  }

  std::optional<NodeId> through_operator(NodeId id, size_t position, NodeId adjoint) {
    const Node& node = g_[id];
    if (!ad::has_derivative(differentiated_as(node), position)) return std::nullopt;
    if (node.name == "pow" && position == 0 && g_[node.inputs[1]].kind == Kind::Scalar) {
      // The table's formula would call pow even for a square.
      if (host_.fixed(g_[node.inputs[1]].values[0]) == Number::of(node.type, 2))
        return apply("multiply",
                     {number(adjoint, 2), derivative(apply("multiply", {node.inputs[0], node.inputs[0]}), 0, adjoint)});
    }
    return derivative(id, position, adjoint);
  }

  NodeId derivative(NodeId id, size_t position, NodeId adjoint) {
    const Node& node = g_[id];
    Nodes inputs{adjoint, id};
    inputs.insert(inputs.end(), node.inputs.begin(), node.inputs.end());
    return g_.add({Kind::Derivative,
                   g_[adjoint].type,
                   node.shape,
                   std::move(inputs),
                   {},
                   {static_cast<int64_t>(position)},
                   node.name});
  }

  NodeId padded_along(NodeId x, size_t axis, HostValue before, HostValue after) {
    Shape befores(g_[x].rank(), host_.integer(0));
    Shape afters = befores;
    befores[axis] = before;
    afters[axis] = after;
    return pad(g_, x, befores, afters, number(x, 0));
  }

  // Puts zeros between and around the elements.
  NodeId through_slice(const Node& node, NodeId adjoint) {
    const Shape& whole = g_[node.inputs[0]].shape;
    for (size_t axis = 0; axis < node.rank(); ++axis) {
      const int64_t step = node.numbers[axis];
      if (step == 1 && host_.canonical(node.shape[axis]) == host_.canonical(whole[axis])) continue;
      const HostValue is_empty = host_.apply_constant(Op::Eq, node.shape[axis], 0);
      const HostValue reach = host_.apply_constant(Op::Mul, host_.apply_constant(Op::Sub, node.shape[axis], 1), step);
      const HostValue lowest = step > 0 ? node.values[axis] : host_.apply(Op::Add, node.values[axis], reach);
      if (step < 0) adjoint = slice(g_, adjoint, axis, ir::kNoValue, ir::kNoValue, -1);
      if (std::abs(step) > 1) {
        Shape spread = g_[adjoint].shape;
        spread[axis] = host_.apply_constant(Op::Mul, spread[axis], std::abs(step));
        adjoint = padded_along(expand_dims(g_, adjoint, axis + 1), axis + 1, host_.integer(0),
                               host_.integer(std::abs(step) - 1));
        adjoint = slice(g_, reshape(g_, adjoint, spread), axis, ir::kNoValue, host_.integer(1 - std::abs(step)), 1);
      }
      const HostValue before = host_.select(is_empty, host_.integer(0), lowest);
      const HostValue after = host_.apply(Op::Sub, host_.apply(Op::Sub, whole[axis], before), g_[adjoint].shape[axis]);
      adjoint = padded_along(adjoint, axis, before, after);
    }
    return broadcast_to(g_, adjoint, whole);
  }

  NodeId through_pad(const Node& node, size_t position, NodeId adjoint) {
    const Shape& inner = g_[node.inputs[0]].shape;
    if (position == 1) {
      Node is_inside = node;
      is_inside.type = Type::U1;
      is_inside.inputs = {broadcast_to(g_, constant(g_, Type::U1, 1), inner), constant(g_, Type::U1, 0)};
      return where(g_, g_.add(std::move(is_inside)), number(adjoint, 0), adjoint);
    }
    return g_.add({Kind::Slice, g_[adjoint].type, inner, {adjoint}, node.values, std::vector<int64_t>(node.rank(), 1)});
  }

  NodeId through_reduction(NodeId id, NodeId adjoint) {
    const Node& node = g_[id];
    const NodeId x = node.inputs[0];
    if (node.combine == Combine::Add) return broadcast_to(g_, adjoint, g_[x].shape);
    if (node.combine == Combine::Mul) {
      // The product of the others, found without dividing by zero.
      const NodeId is_zero = apply("equal", {x, number(x, 0)});
      const NodeId factors = where(g_, is_zero, number(x, 1), x);
      const NodeId zeros = cast(g_, is_zero, Type::I64);
      const NodeId others = apply("divide", {reduce(g_, Combine::Mul, factors, node.numbers, true), factors});
      return where(g_, apply("equal", {sum(zeros, node.numbers), zeros}), apply("multiply", {adjoint, others}),
                   number(x, 0));
    }
    // Equal extremes share it.
    const NodeId is_extreme = apply("logical_or", {apply("equal", {x, id}), apply("not_equal", {x, x})});
    return where(g_, is_extreme, apply("divide", {adjoint, sum(cast(g_, is_extreme, node.type), node.numbers)}),
                 number(x, 0));
  }

  // It may still have to be summed over what was broadcast.
  std::optional<NodeId> of_input(NodeId id, size_t position, NodeId adjoint) {
    const Node& node = g_[id];
    switch (node.kind) {
      case Kind::Elementwise:
        return through_operator(id, position, adjoint);
      case Kind::Cast:
      case Kind::Copy:
        return adjoint;
      case Kind::Where:
        return position == 1 ? where(g_, node.inputs[0], adjoint, number(adjoint, 0))
                             : where(g_, node.inputs[0], number(adjoint, 0), adjoint);
      case Kind::Permute: {
        std::vector<int64_t> inverse(node.rank());
        for (size_t axis = 0; axis < node.rank(); ++axis) inverse[node.numbers[axis]] = static_cast<int64_t>(axis);
        return permute_dims(g_, adjoint, std::move(inverse));
      }
      case Kind::Slice:
        return through_slice(node, adjoint);
      case Kind::Reshape:
        return reshape(g_, adjoint, g_[node.inputs[0]].shape);
      case Kind::Pad:
        return through_pad(node, position, adjoint);
      case Kind::Reduce:
        return through_reduction(id, adjoint);
      case Kind::Matmul:
        return position == 0 ? matmul(g_, adjoint, transposed(node.inputs[1]))
                             : matmul(g_, transposed(node.inputs[0]), adjoint);
      default:
        return std::nullopt;
    }
  }

  Graph& g_;
  HostValues& host_;
  std::vector<std::optional<NodeId>> adjoints_;
};

}  // namespace

Op differentiated_as(const Node& node) {
  const Op op = frontend::operator_named(node.name).op;
  return op == Op::Mod ? Op::Rem : op;
}

Nodes gradients(Graph& graph, const Nodes& outputs, const Nodes& seeds, const Nodes& wanted) {
  const Nodes live = graph.live_nodes(outputs);
  std::vector<bool> varies(graph.size());
  for (const NodeId id : wanted) varies[id] = true;
  for (const NodeId id : live) {
    if (is_float(graph[id].type) && std::ranges::any_of(graph[id].inputs, [&](NodeId input) { return varies[input]; }))
      varies[id] = true;
  }
  Reversal reversal(graph);
  for (size_t i = 0; i < outputs.size(); ++i)
    reversal.add(outputs[i], broadcast_to(graph, seeds[i], graph[outputs[i]].shape));
  for (auto id = live.rbegin(); id != live.rend(); ++id) {
    for (size_t position = 0; position < graph[*id].inputs.size(); ++position) {
      if (varies[graph[*id].inputs[position]]) reversal.pass_back(*id, position);
    }
  }
  Nodes results;
  for (const NodeId id : wanted) results.push_back(reversal.result(id));
  return results;
}

}  // namespace qd::graph

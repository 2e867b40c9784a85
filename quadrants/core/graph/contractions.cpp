#include "quadrants/core/graph/contractions.h"

#include <algorithm>
#include <utility>

#include "quadrants/core/frontend/context.h"
#include "quadrants/core/graph/elementwise.h"
#include "quadrants/core/graph/movement.h"

namespace qd::graph {
namespace {

using frontend::fail;
using Error = CompileError::Kind;

}  // namespace

NodeId reduce(Graph& graph, Combine combine, NodeId x, std::vector<int64_t> axes, bool keeps_axes) {
  axes = checked_axes(graph, x, std::move(axes));
  std::ranges::sort(axes);
  const Type type = graph[x].type;
  if (is_fp8(type))
    fail(Error::Type, "{} cannot be reduced: FP8 is only for storage; cast it first", graph.describe(x));
  const bool is_extreme = combine == Combine::Min || combine == Combine::Max;
  Node node{.kind = Kind::Reduce, .type = type == Type::U1 ? Type::U8 : computing_type(type), .shape = graph[x].shape};
  node.combine = type == Type::U1 && combine == Combine::Add ? Combine::Max : combine;
  for (const int64_t axis : axes) {
    HostValue& extent = node.shape[axis];
    if (is_extreme && graph.host.holds(graph.host.apply_constant(ir::Op::Eq, extent, 0)))
      fail(Error::Other, "{} is empty along axis {}, so it has no minimum or maximum", graph.describe(x), axis);
    if (!graph.is_unit(std::exchange(extent, graph.host.integer(1)))) node.numbers.push_back(axis);
  }
  node.inputs = {cast(graph, x, node.type)};
  const NodeId total = cast(graph, node.numbers.empty() ? x : graph.add(std::move(node)), type);
  return keeps_axes ? total : drop_axes(graph, total, axes);
}

NodeId matmul(Graph& graph, NodeId left, NodeId right) {
  const auto refuse = [&graph, left, right](Error kind, std::string_view reason) {
    fail(kind, "matmul cannot take {} and {}: {}", graph.describe(left), graph.describe(right), reason);
  };
  if (graph[left].rank() == 0 || graph[right].rank() == 0) refuse(Error::Other, "each needs at least one axis");
  const Type type = common_type(graph, "matmul", std::array{left, right});
  if (is_fp8(type)) refuse(Error::Type, "FP8 is only for storage; cast it first, as in qd.ops.astype(x, qd.f32)");
  const bool is_row = graph[left].rank() == 1;
  const bool is_column = graph[right].rank() == 1;
  Nodes inputs{is_row ? expand_dims(graph, left, 0) : left, is_column ? expand_dims(graph, right, 1) : right};
  const Shape& a = graph[inputs[0]].shape;
  const Shape& b = graph[inputs[1]].shape;
  if (!graph.host.unify(a.back(), b[b.size() - 2])) refuse(Error::Other, "their contracted axes differ");

  // A single column is worth code of its own.
  if (graph.host.example(b.back()).bits == 1 && graph.host.example(a.back()).bits != 1) graph.host.pin(b.back());

  Shape shape = a.size() > b.size() ? a : b;
  const auto rank = std::ssize(shape);
  for (size_t back = 3; back <= std::min(a.size(), b.size()); ++back) {
    const auto both = common_extent(graph, a[a.size() - back], b[b.size() - back]);
    if (!both) refuse(Error::Other, "their batch axes do not broadcast");
    shape[rank - back] = *both;
  }
  for (NodeId& input : inputs) {
    std::copy(graph[input].shape.end() - 2, graph[input].shape.end(), shape.end() - 2);
    input = broadcast_to(graph, cast(graph, input, type), shape);
  }
  shape[rank - 2] = a[a.size() - 2];
  const NodeId product = graph.add({Kind::Matmul, computing_type(type), std::move(shape), std::move(inputs)});
  std::vector<int64_t> added;
  if (is_row) added.push_back(rank - 2);
  if (is_column) added.push_back(rank - 1);
  return drop_axes(graph, cast(graph, product, type), added);
}

NodeId sum_of_products(Graph& graph, NodeId product) {
  const Node& node = graph[product];
  const NodeId left = expand_dims(graph, cast(graph, node.inputs[0], node.type), node.rank());
  const NodeId right = expand_dims(graph, cast(graph, node.inputs[1], node.type), node.rank() - 2);
  return reduce(graph, Combine::Add, elementwise(graph, "multiply", {left, right}), {-2}, false);
}

}  // namespace qd::graph

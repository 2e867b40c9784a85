#include "quadrants/core/graph/rules.h"

#include <fmt/core.h>

#include "quadrants/core/graph/contractions.h"
#include "quadrants/core/graph/elementwise.h"
#include "quadrants/core/graph/movement.h"
#include "quadrants/core/graph/pattern.h"

namespace qd::graph {
namespace {

// How many rows one partial result of a column reduction covers. Each row is a stream for the prefetcher.
constexpr int64_t kRowsAtOnce = 16;

bool widens(const Graph& graph, NodeId cast) {
  const Type from = graph[graph[cast].inputs[0]].type;
  return is_float(from) && is_float(graph[cast].type) && bits_of(from) < bits_of(graph[cast].type);
}

bool is_zero(const Graph& graph, NodeId scalar) {
  const auto number = graph.host.fixed(graph[scalar].values[0]);
  return number && number->cast(Type::U1).bits == 0;
}

bool holds_fp8(const Graph& graph, NodeId id) { return is_fp8(graph[id].type); }
bool is_single(const Graph& graph, NodeId id) { return graph.is_single(id); }
bool multiplies(const Graph& graph, NodeId id) { return graph[id].name == "mul"; }
bool divides(const Graph& graph, NodeId id) { return graph[id].name == "div"; }

std::vector<Pattern> views() {
  return {node(Kind::Permute, {hole()}), node(Kind::Reshape, {hole()}), node(Kind::Slice, {hole()}),
          node(Kind::Copy, {hole()})};
}

// What can be done to FP8 data before it is widened and scaled, with the same result as afterwards.
std::vector<Pattern> transparent() {
  const Pattern zero = either({through(views(), node(Kind::Scalar, {}, is_zero))});
  constexpr std::string_view kArms = "neither of its arms is the constant zero";
  std::vector<Pattern> links = views();
  links.push_back(node(Kind::Cast, {hole()}, widens));
  links.push_back(node(Kind::Pad, {hole(), zero}).or_else("it does not pad with the constant zero"));
  links.push_back(node(Kind::Where, {any(), hole(), zero}).or_else(kArms));
  links.push_back(node(Kind::Where, {any(), zero, hole()}).or_else(kArms));
  return links;
}

Pattern scaled_operand(const std::string& side) {
  constexpr std::string_view kOrigin = "it is not an FP8 array that has been widened, moved or masked, and scaled once";
  constexpr std::string_view kVaries = "its scale is not a scalar, so it may vary along the contracted axis";
  const Pattern bytes = any(holds_fp8).named(side + ".bytes");
  const Pattern widened = through(transparent(), bytes).named(side + ".before").or_else(kOrigin);
  const Pattern scale = either({through(views(), any(is_single).named(side + ".scale"))});
  Pattern scaled = either({node(Kind::Elementwise, {widened, scale}, multiplies).or_else(kVaries),
                           node(Kind::Elementwise, {scale, widened}, multiplies).or_else(kVaries),
                           node(Kind::Elementwise, {widened, scale}, divides).or_else(kVaries)});
  return through(transparent(), either({bytes, std::move(scaled).named(side + ".scaled")}))
      .named(side + ".after")
      .or_else(kOrigin);
}

// Does to `data` what a path did, in the type of `data`.
NodeId replay(Graph& graph, const std::vector<Link>& path, NodeId data) {
  const Type type = graph[data].type;
  for (auto link = path.rbegin(); link != path.rend(); ++link) {
    Node step = graph[link->node];
    if (step.kind == Kind::Cast) continue;
    step.type = type;
    if (step.kind == Kind::Pad || step.kind == Kind::Where)
      std::fill(step.inputs.begin() + 1, step.inputs.end(), constant(graph, type, 0));
    step.inputs[link->input] = data;
    data = graph.add(std::move(step));
  }
  return data;
}

// A finite scale may be applied after the sum, even if it is zero. Two of these have a finite product.
NodeId is_moderate(Graph& graph, NodeId scale) {
  return elementwise(graph, "less_equal", {elementwise(graph, "abs", {scale}), constant(graph, Type::F64, 1e150)});
}

NodeId to_scaled_gemm(Graph& graph, NodeId product, const Match& found) {
  Nodes inputs;
  NodeId scale = constant(graph, Type::F64, 1);
  NodeId applies_last = constant(graph, Type::U1, 1);
  for (const std::string side : {"left", "right"}) {
    NodeId data = found.nodes.at(side + ".bytes");
    if (const auto scaled = found.nodes.find(side + ".scaled"); scaled != found.nodes.end()) {
      const Node& scaling = graph[scaled->second];
      data = broadcast_to(graph, replay(graph, found.paths.at(side + ".before"), data), scaling.shape);
      NodeId factor = cast(graph, found.nodes.at(side + ".scale"), Type::F64);
      if (graph[factor].rank() != 0) factor = reshape(graph, factor, {});
      if (scaling.name == "div") factor = elementwise(graph, "divide", {constant(graph, Type::F64, 1), factor});
      scale = elementwise(graph, "multiply", {scale, factor});
      applies_last = elementwise(graph, "logical_and", {applies_last, is_moderate(graph, factor)});
    }
    inputs.push_back(replay(graph, found.paths.at(side + ".after"), data));
  }
  inputs.insert(inputs.end(), {scale, applies_last, sum_of_products(graph, product)});
  return graph.add({Kind::ScaledGemm, graph[product].type, graph[product].shape, std::move(inputs)});
}

// Packing gains nothing for a single column, and the packed kernels are for floats.
bool suits_plain_sums(const Graph& graph, NodeId product) {
  return !is_float(graph[product].type) || graph.is_unit(graph[product].shape.back());
}

NodeId to_plain_sums(Graph& graph, NodeId product, const Match& /*found*/) { return sum_of_products(graph, product); }

Pattern widened_operand() { return through(views(), node(Kind::Cast, {any().named("narrow")}, widens)).named("path"); }

template <size_t side>
NodeId to_narrow_operand(Graph& graph, NodeId product, const Match& found) {
  Node changed = graph[product];
  changed.inputs[side] = replay(graph, found.paths.at("path"), found.nodes.at("narrow"));
  return graph.add(std::move(changed));
}

bool reduces_columns(const Graph& graph, NodeId id) { return graph.reduces_columns(id); }

// Walking down a whole column would miss the cache at each step, and a few long columns would leave threads idle.
NodeId to_two_levels(Graph& graph, NodeId reduction, const Match& /*found*/) {
  Node total = graph[reduction];
  Node partial = total;
  const int64_t axis = total.numbers.back();
  partial.numbers = {axis};
  partial.block = kRowsAtOnce;
  partial.shape = graph[total.inputs[0]].shape;
  partial.shape[axis] = graph.host.divide_up(partial.shape[axis], graph.host.integer(kRowsAtOnce));
  total.inputs = {graph.add(std::move(partial))};
  return graph.add(std::move(total));
}

struct Rule {
  Pattern pattern;
  NodeId (*replace)(Graph&, NodeId, const Match&);
  bool needs_fast_math = false;
};

const std::vector<Rule>& rules() {
  static const std::vector<Rule> table{
      {node(Kind::Matmul, {scaled_operand("left"), scaled_operand("right")}), to_scaled_gemm, true},
      {node(Kind::Matmul, {}, suits_plain_sums), to_plain_sums},
      {node(Kind::Matmul, {widened_operand()}), to_narrow_operand<0>},
      {node(Kind::Matmul, {any(), widened_operand()}), to_narrow_operand<1>},
      {node(Kind::Reduce, {}, reduces_columns), to_two_levels},
  };
  return table;
}

}  // namespace

Rewritten rewrite(Graph& graph, const Nodes& outputs, bool fast_math) {
  Rewritten result;
  Nodes latest(graph.size());
  for (const NodeId old : graph.live_nodes(outputs)) {
    Node rebuilt = graph[old];
    for (NodeId& input : rebuilt.inputs) input = latest[input];
    graph.location = graph.location_of(old);
    NodeId current = rebuilt.inputs.empty() ? old : graph.add(std::move(rebuilt));
    for (const Rule& rule : rules()) {
      Obstacle obstacle;
      const auto found = match(graph, rule.pattern, current, obstacle);
      if (found && rule.needs_fast_math && !fast_math) {
        obstacle = {current, "scaling after the sum needs fast_math"};
      } else if (found) {
        current = rule.replace(graph, current, *found);
        continue;
      }
      if (obstacle.reason.empty()) continue;
      result.remarks.push_back(
          fmt::format("The FP8 rewrite stopped at {}, because {}.", graph.listing(obstacle.node), obstacle.reason));
    }
    latest[old] = current;
  }
  for (const NodeId output : outputs) result.outputs.push_back(latest[output]);
  return result;
}

}  // namespace qd::graph

#include "quadrants/core/graph/graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/frontend/context.h"

namespace qd::graph {

using frontend::fail;

NodeId Graph::add(Node node) {
  if (node.rank() > kMaxRank)
    fail(CompileError::Kind::Other, "an array has at most {} axes, not {}", kMaxRank, node.rank());
  for (HostValue& extent : node.shape) extent = host.canonical(extent);
  const auto [entry, is_new] = numbering_.try_emplace(node, nodes_.size());
  if (is_new) {
    const bool is_checked = node.kind == Kind::Elementwise && is_integer(node.type) &&
                            (node.name == "floor_div" || node.name == "mod" || node.name == "pow");
    may_fail_.push_back(
        is_checked ||
        (node.kind < Kind::Reduce && std::ranges::any_of(node.inputs, [&](NodeId input) { return may_fail_[input]; })));
    nodes_.push_back(std::move(node));
    location_of_.push_back(location);
  }
  return entry->second;
}

NodeId Graph::add_argument(std::string name, Type type, std::span<const int64_t> extents,
                           std::span<const int64_t> strides) {
  Node node{.kind = Kind::Argument, .type = type, .numbers = {std::ssize(arguments_)}};
  for (const int64_t extent : extents) node.shape.push_back(host.input(Number::of(Type::I64, extent)));
  for (const int64_t stride : strides) node.values.push_back(host.input(Number::of(Type::I64, stride)));
  argument_names_.push_back(std::move(name));
  return arguments_.emplace_back(add(std::move(node)));
}

NodeId Graph::add_scalar(HostValue value, bool is_weak) {
  return add(
      {.kind = Kind::Scalar, .type = host.type_of(value), .values = {host.canonical(value)}, .is_weak = is_weak});
}

Shape Graph::long_extents(const Shape& shape) const {
  Shape extents;
  for (const HostValue extent : shape) {
    if (!is_unit(extent)) extents.push_back(host.canonical(extent));
  }
  return extents;
}

bool Graph::keeps_axes(NodeId reshape) const {
  return long_extents(nodes_[reshape].shape) == long_extents(nodes_[nodes_[reshape].inputs[0]].shape);
}

bool Graph::reduces_columns(NodeId reduce) const {
  const Node& node = nodes_[reduce];
  const Shape& whole = nodes_[node.inputs[0]].shape;
  return std::any_of(whole.begin() + node.numbers.back() + 1, whole.end(), [&](HostValue e) { return !is_unit(e); });
}

Nodes Graph::live_nodes(const Nodes& outputs) const {
  std::vector<bool> is_live(size());
  for (const NodeId id : outputs) is_live[id] = true;
  Nodes live;
  for (NodeId id = size(); id-- > 0;) {
    if (!is_live[id]) continue;
    live.push_back(id);
    for (const NodeId input : nodes_[id].inputs) is_live[input] = true;
  }
  std::ranges::reverse(live);
  return live;
}

std::string_view Graph::operation(NodeId id) const {
  constexpr auto kNames = std::to_array<std::string_view>({"argument", "scalar", "", "astype", "bit_cast", "where",
                                                           "derivative", "broadcast_to", "permute_dims", "slice",
                                                           "reshape", "pad", "", "matmul", "scaled_gemm"});
  constexpr auto kReductions = std::to_array<std::string_view>({"sum", "prod", "min", "max"});
  const Node& node = nodes_[id];
  if (node.kind == Kind::Reduce) return kReductions.at(static_cast<size_t>(node.combine));
  if (node.kind == Kind::Copy && node.shape == nodes_[node.inputs[0]].shape) return "copy";
  return node.kind == Kind::Elementwise ? node.name : kNames.at(static_cast<size_t>(node.kind));
}

std::string Graph::describe_shape(const Shape& shape) const {
  std::vector<int64_t> extents;
  for (const HostValue extent : shape) extents.push_back(host.example(extent).as_int());
  return fmt::format("({}{})", fmt::join(extents, ", "), extents.size() == 1 ? "," : "");
}

namespace {

std::string text_of(Number number) {
  if (is_float(number.type)) return fmt::format("{}", number.as_real());
  return is_signed(number.type) ? fmt::to_string(number.as_int()) : fmt::to_string(number.bits);
}

}  // namespace

std::string Graph::describe(NodeId id) const {
  const Node& node = nodes_[id];
  if (node.kind == Kind::Scalar) return "the scalar " + text_of(host.example(node.values[0]));
  NodeId source = id;
  while (nodes_[source].kind != Kind::Argument && nodes_[source].inputs.size() == 1) source = nodes_[source].inputs[0];
  std::string name = nodes_[source].kind == Kind::Argument ? argument_names_[nodes_[source].numbers[0]] : "";
  if (source != id || name.empty())
    name = fmt::format("the result of {}{}{}", operation(id), name.empty() ? "" : " from ", name);
  return fmt::format("{} ({}, shape {})", name, name_of(node.type), describe_shape(node.shape));
}

std::string Graph::listing(NodeId id) const {
  const Node& node = nodes_[id];
  std::vector<std::string> parts;
  for (const NodeId input : node.usual_inputs()) parts.push_back(fmt::format("%{}", input));
  if (node.kind == Kind::Argument) parts.push_back(fmt::to_string(node.numbers[0]));
  if (node.kind == Kind::Scalar) {
    parts.push_back(host.fixed(node.values[0]) ? text_of(host.example(node.values[0])) : "given at run time");
  }
  if (node.kind == Kind::Permute || node.kind == Kind::Reduce)
    parts.push_back(fmt::format("axes [{}]", fmt::join(node.numbers, ", ")));
  if (node.block != 0) parts.push_back(fmt::format("in runs of {}", node.block));
  return fmt::format("%{} = {}({}) : {} {}", id, operation(id), fmt::join(parts, ", "), name_of(node.type),
                     describe_shape(node.shape));
}

std::string Graph::key(const Nodes& outputs) const {
  std::string text = fmt::format("{}|{}|", host.key(), fmt::join(outputs, ","));
  for (NodeId id = 0; id < size(); ++id) {
    const Node& node = nodes_[id];
    text += fmt::format("{} {} {} {} {} {} {};", operation(id), name_of(node.type), fmt::join(node.shape, ","),
                        fmt::join(node.inputs, ","), fmt::join(node.values, ","), fmt::join(node.numbers, ","),
                        locations[location_of_[id]].line);
  }
  return text;
}

}  // namespace qd::graph

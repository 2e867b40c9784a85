#pragma once

#include "quadrants/core/graph/graph.h"

namespace qd::graph {

// Strided elements of a buffer. A stride that is the constant zero stands for an axis that is broadcast.
struct View {
  uint32_t buffer;
  Type type;
  HostValue offset;  // in bytes, as the strides are
  Shape extents;
  Shape strides;

  friend auto operator<=>(const View&, const View&) = default;
};

// Finds the nodes whose elements already lie in memory. Buffers are numbered: the arguments, and then what is stored.
class Views {
 public:
  explicit Views(Graph& graph) : graph_(graph) {}

  // Gives a node a row-major buffer. This comes before any question about it.
  const View& store(NodeId id, uint32_t buffer);
  const std::optional<View>& of(NodeId id);
  // All the elements along one axis, in row-major order, if the strides allow that.
  std::optional<View> flattened(const View& view);

 private:
  Shape strides_from(HostValue last, const Shape& extents);
  std::optional<View> derive(NodeId id);
  std::optional<View> reshaped(NodeId id, View view);

  Graph& graph_;
  std::map<NodeId, std::optional<View>> known_;
};

// Carries one item for each long axis of `from` over to those of `to`, and gives `to`'s other axes `filler`.
template <class Item>
std::vector<Item> across_unit_axes(const Graph& graph, const std::vector<Item>& items, const Shape& from,
                                   const Shape& to, Item filler) {
  std::vector<Item> result;
  size_t next = 0;
  for (const HostValue extent : to) {
    while (next < from.size() && graph.is_unit(from[next])) ++next;
    result.push_back(graph.is_unit(extent) ? filler : items[next++]);
  }
  return result;
}

}  // namespace qd::graph

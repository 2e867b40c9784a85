// A graph of operations on whole arrays. A node never changes once it is added, and its inputs come before it.
#pragma once

#include <compare>

#include "quadrants/core/graph/host_values.h"

namespace qd::graph {

using NodeId = uint32_t;
using Nodes = std::vector<NodeId>;

inline constexpr size_t kMaxRank = 12;
inline constexpr size_t kMaxNodes = 20000;

enum class Kind : uint8_t {
  Argument,  // `numbers`: its position; `values`: its strides in bytes
  Scalar,    // `values`: its value
  // The inputs of these broadcast to the node's shape.
  Elementwise,  // `name`: the front end's operator
  Cast,
  BitCast,
  Where,
  Derivative,  // an adjoint, an Elementwise and its inputs; `numbers`: the input that the adjoint is passed to
  // These move the elements of their first input.
  Copy,     // also broadcasts
  Permute,  // `numbers`: the input's axis for each of its own
  Slice,    // `values`: where each axis starts; `numbers`: the steps
  Reshape,
  Pad,  // the second input fills; `values`: how much comes before on each axis
  // `numbers`: the axes, which remain with extent 1. With `block`, there is one, and it is reduced in runs of that
  // length.
  Reduce,
  Matmul,  // the inputs have its batch axes, and are widened to its type as they are read
  // Two FP8 arrays; an f64 scale for their product; whether that scale may be applied last; and the result if not.
  ScaledGemm,
};

struct Node {
  Kind kind;
  Type type;
  Shape shape;
  Nodes inputs;
  std::vector<HostValue> values;
  std::vector<int64_t> numbers;
  std::string_view name;
  Combine combine = Combine::Add;
  int64_t block = 0;
  bool is_weak = false;  // a Python scalar, which takes the type of the other operands

  size_t rank() const { return shape.size(); }
  bool is_product() const { return kind == Kind::Matmul || kind == Kind::ScaledGemm; }
  // Without those that are only for a fallback.
  std::span<const NodeId> usual_inputs() const {
    return std::span(inputs).first(kind == Kind::ScaledGemm ? 3 : inputs.size());
  }
  bool broadcasts_inputs() const { return kind >= Kind::Elementwise && kind <= Kind::Copy; }
  friend auto operator<=>(const Node&, const Node&) = default;
};

class Graph {
 public:
  HostValues host;
  std::vector<Location> locations{1};
  uint32_t location = 0;  // given to each new node

  // An equal node is reused.
  NodeId add(Node node);
  NodeId add_argument(std::string name, Type type, std::span<const int64_t> extents, std::span<const int64_t> strides);
  NodeId add_scalar(HostValue value, bool is_weak = false);

  // Adding a node leaves the reference valid.
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  size_t size() const { return nodes_.size(); }
  uint32_t location_of(NodeId id) const { return location_of_[id]; }
  const Nodes& arguments() const { return arguments_; }

  // An extent that is 1 in every call.
  bool is_unit(HostValue extent) const { return host.is_fixed(extent, 1); }
  // The extents that are not, by their canonical names.
  Shape long_extents(const Shape& shape) const;
  bool is_single(NodeId id) const { return long_extents(nodes_[id].shape).empty(); }
  // Whether a Reshape only adds or drops axes of extent 1.
  bool keeps_axes(NodeId reshape) const;
  // Whether a Reduce leaves the last long axis alone, as the sum of each column does.
  bool reduces_columns(NodeId reduce) const;
  // Whether computing an element can raise, short of any reduction or product on the way.
  bool may_fail(NodeId id) const { return may_fail_[id]; }
  // Those that `outputs` depend on, in order.
  Nodes live_nodes(const Nodes& outputs) const;

  std::string describe_shape(const Shape& shape) const;
  // For an error message, as in "'x', f32 of shape (3, 4)".
  std::string describe(NodeId id) const;
  // One line, as in "%2 = add(%0, %1) : f32 (3, 4)".
  std::string listing(NodeId id) const;
  // Equal for two recordings that can share their code.
  std::string key(const Nodes& outputs) const;

 private:
  std::string_view operation(NodeId id) const;

  std::deque<Node> nodes_;
  std::vector<uint32_t> location_of_;
  std::vector<bool> may_fail_;
  std::map<Node, NodeId> numbering_;
  Nodes arguments_;
  std::vector<std::string> argument_names_;
};

}  // namespace qd::graph

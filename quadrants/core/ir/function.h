// The IR: structured SSA. A function is a tree of regions, and a value is the index of the node that makes it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quadrants/core/artifact/site.h"
#include "quadrants/core/ir/ops.h"

namespace qd::ir {

using Value = uint32_t;
using Values = std::vector<Value>;
using ArrayId = uint32_t;

inline constexpr Value kNoValue = 0;
inline constexpr int64_t kDynamic = -1;

struct Node {
  Op op = Op::Undef;
  Type type = Type::Void;
  Combine combine = Combine::Add;
  uint32_t location = 0;
  uint32_t first_operand = 0;
  uint32_t operand_count = 0;
  uint64_t imm = 0;
};

struct Region {
  Values params;
  Values nodes;
  Values yields;
};

// What a control node owns.
struct Control {
  std::vector<Region> regions;
  Values results;
};

enum class Space : uint8_t {
  Argument,  // the caller's memory
  Frame,     // shared by the tasks of one launch
  Local,     // private to one iteration
  Shared,    // one for each block of GPU threads
};

struct Axis {
  int64_t extent = kDynamic;
  int64_t stride = kDynamic;  // in bytes
};

// Memory of any kind, indexed by one i32 per axis. The axes of a vector or matrix element come last.
struct Array {
  std::string name;
  Type type = Type::Void;
  Space space = Space::Local;
  std::vector<Axis> axes;
  uint32_t element_rank = 0;
  uint32_t slot = 0;           // the first argument slot, or the offset in the frame
  ArrayId alias_class = 0;     // arrays of different classes never overlap
  bool shifted_alias = false;  // within its class, different indices may name the same memory
  bool is_field = false;       // it overlaps no other field
  bool aligned = false;        // it starts at a multiple of 16 bytes
  bool small = true;           // every byte offset fits an i32
  // For fields that share an allocation, as the members of a struct do: the first one's slot, and how many bytes after
  // it this one starts. It is only a guess about a launch, so code that gains from it must test it.
  uint32_t record = 0;
  int64_t record_offset = 0;

  // A row-major array with fixed extents.
  static Array packed(std::string name, Type type, Space space, std::span<const int64_t> extents);
  size_t rank() const { return axes.size(); }
  bool has_fixed_layout() const;
  // Of an array whose extents are all fixed.
  int64_t element_count() const;
  int64_t packed_bytes() const { return element_count() * size_of(type); }
};

struct Warning {
  std::string message;
  uint32_t location = 0;
};

// All of a function but its code. A pass carries this over unchanged, or adds to it.
struct Declarations {
  std::string name;
  std::vector<Array> arrays;
  std::vector<Site> sites;
  std::vector<Location> locations{1};
  std::vector<Warning> warnings;
  std::vector<ArrayId> results;  // frame scalars
  uint32_t argument_slots = abi::kFirstArgumentSlot;
  uint32_t frame_bytes = 0;

  ArrayId add_array(Array array);
  void move_to_frame(ArrayId array);
};

struct Function : Declarations {
  std::vector<Node> nodes{1};
  Values operand_pool;
  std::deque<Control> controls;
  Region body;

  const Node& operator[](Value value) const { return nodes[value]; }
  Type type_of(Value value) const { return nodes[value].type; }
  // Adding a node invalidates the span.
  std::span<const Value> operands(Value value) const {
    return {operand_pool.data() + nodes[value].first_operand, nodes[value].operand_count};
  }
  Value operand(Value value, size_t index) const { return operand_pool[nodes[value].first_operand + index]; }

  bool is_control(Value value) const { return info(nodes[value].op).effect == Effect::Control; }
  const Control& control(Value value) const { return controls[nodes[value].imm]; }
  const Region& region(Value value, size_t index = 0) const { return control(value).regions[index]; }

  // The control node that a Param or Result belongs to, and its position there.
  Value owner(Value projection) const { return static_cast<Value>(nodes[projection].imm); }
  size_t position(Value projection) const { return nodes[projection].imm >> 32; }

  const Array& array_of(Value access) const { return arrays[nodes[access].imm]; }
  std::span<const Value> indices(Value access) const { return operands(access).first(array_of(access).rank()); }
  Value stored_value(Value access) const { return operands(access).back(); }
  // An atomic product that is taken in the type of its factor, which is not the array's.
  bool is_scaling(Value value) const {
    return nodes[value].op == Op::Atomic && nodes[value].combine == Combine::Mul &&
           type_of(stored_value(value)) != array_of(value).type;
  }

  std::optional<Number> constant(Value value) const {
    if (nodes[value].op != Op::Const) return std::nullopt;
    return Number{nodes[value].type, nodes[value].imm};
  }
  std::optional<int64_t> integer(Value value) const {
    if (nodes[value].op != Op::Const || !is_integer(nodes[value].type)) return std::nullopt;
    return static_cast<int64_t>(nodes[value].imm);
  }
  // Of a For, or of one axis of a Parallel, when its bounds are constants.
  std::optional<int64_t> trip_count(Value loop, size_t axis = 0) const;

  // The Parallel that ends a task, or kNoValue if the task is serial.
  Value parallel_loop_of(Value task) const {
    const Values& inside = region(task).nodes;
    return !inside.empty() && nodes[inside.back()].op == Op::Parallel ? inside.back() : kNoValue;
  }
  // Whether a value that a Parallel or a For uses comes from outside it. Nodes are numbered in program order.
  bool is_invariant(Value value, Value loop) const {
    return value < region(loop).params.front() || info(nodes[value].op).effect == Effect::Leaf;
  }

  // The parameters of a Parallel or a For that count.
  std::span<const Value> counters(Value loop) const {
    return std::span(region(loop).params).first(nodes[loop].op == Op::For ? 1 : region(loop).params.size());
  }
  // The begin and end of the loop axis that `value` counts along, if it does.
  std::span<const Value> counter_bounds(Value value) const;

  // The values that a For or Loop starts its carried parameters with, and those parameters.
  std::span<const Value> initial_values(Value loop) const {
    return operands(loop).subspan(nodes[loop].op == Op::For ? 2 : 0);
  }
  std::span<const Value> carried_params(Value loop) const {
    return std::span(region(loop).params).subspan(nodes[loop].op == Op::For ? 1 : 0);
  }

  // Visits every node under `root` in program order, a control node before its regions.
  template <class Visitor>
  void walk(const Region& root, Visitor&& visit) const {
    for (const Value value : root.nodes) {
      visit(value);
      if (!is_control(value)) continue;
      for (const Region& inner : control(value).regions) walk(inner, visit);
    }
  }

  // Visits the operands of one node and the yields of its own regions.
  template <class Visitor>
  void for_each_use(Value value, Visitor&& visit) const {
    for (const Value used : operands(value)) visit(used);
    if (!is_control(value)) return;
    for (const Region& inner : control(value).regions) {
      for (const Value used : inner.yields) visit(used);
    }
  }

  // How often each value is an operand or a yield.
  std::vector<uint32_t> count_uses() const;
};

}  // namespace qd::ir

#include "quadrants/core/graph/elementwise.h"

#include <algorithm>

#include "quadrants/core/frontend/context.h"

namespace qd::graph {
namespace {

using frontend::fail;
using ir::Op;
using Error = CompileError::Kind;

enum class Operands : uint8_t {
  Numbers,
  Floats,    // integers become the narrowest float that holds them
  Quotient,  // integers become f64
  Integers,
  Compared,
  Truths,
};

struct Function {
  std::string_view name;
  std::string_view scalar_operator;
  Operands operands;
  std::string_view on_truths;  // the operator for bool operands, if they are allowed
};

using enum Operands;
constexpr auto kFunctions = std::to_array<Function>({
    {"add", "add", Numbers, "or"},
    {"subtract", "sub", Numbers},
    {"multiply", "mul", Numbers, "and"},
    {"divide", "div", Quotient},
    {"floor_divide", "floor_div", Numbers},
    {"remainder", "mod", Numbers},
    {"pow", "pow", Numbers},
    {"negative", "neg", Numbers},
    {"abs", "abs", Numbers, "abs"},
    {"minimum", "minimum", Numbers, "and"},
    {"maximum", "maximum", Numbers, "or"},
    {"sqrt", "sqrt", Floats},
    {"rsqrt", "rsqrt", Floats},
    {"floor", "floor", Floats},
    {"ceil", "ceil", Floats},
    {"round_away", "round", Floats},
    {"sin", "sin", Floats},
    {"cos", "cos", Floats},
    {"tan", "tan", Floats},
    {"asin", "asin", Floats},
    {"acos", "acos", Floats},
    {"tanh", "tanh", Floats},
    {"exp", "exp", Floats},
    {"log", "log", Floats},
    {"log2", "log2", Floats},
    {"atan2", "atan2", Floats},
    {"copysign", "copysign", Floats},
    {"attach", "attach", Floats},
    {"bitwise_and", "and", Integers, "and"},
    {"bitwise_or", "or", Integers, "or"},
    {"bitwise_xor", "xor", Integers, "xor"},
    {"bitwise_invert", "not", Integers, "not"},
    {"bitwise_left_shift", "shl", Integers},
    {"bitwise_right_shift", "shr", Integers},
    {"equal", "eq", Compared, "eq"},
    {"not_equal", "ne", Compared, "ne"},
    {"less", "lt", Compared, "lt"},
    {"less_equal", "le", Compared, "le"},
    {"greater", "gt", Compared, "gt"},
    {"greater_equal", "ge", Compared, "ge"},
    {"logical_and", "", Truths, "and"},
    {"logical_or", "", Truths, "or"},
    {"logical_xor", "", Truths, "xor"},
    {"logical_not", "", Truths, "not"},
});

[[noreturn]] void refuse(const Graph& graph, Error kind, std::string_view operation, std::span<const NodeId> operands,
                         std::string_view reason) {
  std::string names;
  for (const NodeId operand : operands) names += (names.empty() ? "" : " and ") + graph.describe(operand);
  fail(kind, "{} cannot take {}: {}", operation, names, reason);
}

constexpr std::string_view kCastFirst = "FP8 is only for storage; cast it first, as in qd.ops.astype(x, qd.f32)";

// An array of one element beside a larger one is a scalar, even where that has an extent of 1 too.
void pin_scalars(Graph& graph, std::span<const NodeId> operands) {
  const auto has_one_element = [&](NodeId x) {
    return std::ranges::all_of(graph[x].shape, [&](HostValue extent) { return graph.host.example(extent).bits == 1; });
  };
  if (std::ranges::all_of(operands, has_one_element)) return;
  for (const NodeId x : operands) {
    if (!has_one_element(x)) continue;
    for (const HostValue extent : graph[x].shape) graph.host.pin(extent);
  }
}

Shape common_shape(Graph& graph, std::string_view operation, std::span<const NodeId> operands) {
  pin_scalars(graph, operands);
  Shape shape;
  for (const NodeId operand : operands) {
    const Shape& next = graph[operand].shape;
    const size_t shared = std::min(shape.size(), next.size());
    for (size_t back = 1; back <= shared; ++back) {
      HostValue& extent = shape[shape.size() - back];
      const auto both = common_extent(graph, extent, next[next.size() - back]);
      if (!both) refuse(graph, Error::Other, operation, operands, "their shapes do not broadcast");
      extent = *both;
    }
    shape.insert(shape.begin(), next.begin(), next.end() - shared);
  }
  return shape;
}

bool fits(Graph& graph, HostValue value, Type type) {
  HostValues& host = graph.host;
  if (const auto number = host.fixed(value)) return number->fits(type);
  if (host.type_of(value) == Type::U1 || type == Type::I64) return true;
  const auto highest = static_cast<int64_t>(std::min<uint64_t>(Number::highest(type).bits, INT64_MAX));
  const HostValue above = host.apply(Op::Le, host.integer(Number::lowest(type).as_int()), value);
  return host.holds(host.apply(Op::And, above, host.apply_constant(Op::Le, value, highest)));
}

bool is_oversized(Graph& graph, NodeId x, Type type) {
  return graph[x].is_weak && is_integer(graph[x].type) && is_integer(type) && !fits(graph, graph[x].values[0], type);
}

}  // namespace

Type promoted_type(Type a, Type b) {
  if (a == Type::U1 || b == Type::U1) return a == Type::U1 ? b : a;
  if (info(a).kind == info(b).kind) return promote(a, b);
  if (is_float(b) || (is_unsigned(a) && !is_float(a))) std::swap(a, b);
  // `a` is of the more general kind, and must grow to twice the width of `b` to hold it.
  if (bits_of(a) > bits_of(b)) return a;
  return bits_of(b) == 64 ? Type::F64 : make_type(info(a).kind, 2 * bits_of(b));
}

Type common_type(const Graph& graph, std::string_view operation, std::span<const NodeId> operands) {
  std::optional<Type> strong;
  Type weak = Type::U1;
  for (const NodeId operand : operands) {
    const Type type = graph[operand].type;
    if (graph[operand].is_weak) {
      weak = promote(weak, type);
      continue;
    }
    if (strong && *strong != type && (is_fp8(type) || is_fp8(*strong)))
      refuse(graph, Error::Type, operation, operands, kCastFirst);
    strong = promoted_type(strong.value_or(type), type);
  }
  return !strong || *strong == Type::U1 || (is_float(weak) && !is_float(*strong)) ? weak : *strong;
}

std::optional<HostValue> common_extent(Graph& graph, HostValue a, HostValue b) {
  if (graph.is_unit(a)) return b;
  if (graph.is_unit(b)) return a;
  HostValues& host = graph.host;
  // A guard that they differ would only turn away calls that the same code serves.
  const bool are_equal = host.example(a) == host.example(b);
  if (!are_equal && host.example(a).as_int() == 1) std::swap(a, b);
  return host.unify(b, are_equal ? a : host.integer(1)) ? std::optional(a) : std::nullopt;
}

NodeId cast(Graph& graph, NodeId x, Type type) {
  const Node& node = graph[x];
  if (node.kind == Kind::Scalar) return graph.add_scalar(graph.host.cast(node.values[0], type));
  if (node.type == type) return x;
  // A broadcast scalar stays recognisable.
  if (node.kind == Kind::Copy && graph.is_single(node.inputs[0]))
    return graph.add({Kind::Copy, type, node.shape, {cast(graph, node.inputs[0], type)}});
  return graph.add({Kind::Cast, type, node.shape, {x}});
}

NodeId convert(Graph& graph, NodeId x, Type type) {
  if (is_oversized(graph, x, type)) fail(Error::Type, "{} does not fit {}", graph.describe(x), name_of(type));
  return cast(graph, x, type);
}

NodeId bit_cast(Graph& graph, NodeId x, Type type) { return graph.add({Kind::BitCast, type, graph[x].shape, {x}}); }

NodeId constant(Graph& graph, Type type, double value) {
  return graph.add_scalar(graph.host.constant(Number::real(Type::F64, value).cast(type)));
}

NodeId elementwise(Graph& graph, std::string_view name, Nodes operands) {
  const auto function = std::ranges::find(kFunctions, name, &Function::name);
  if (function == kFunctions.end()) throw InternalError("there is no elementwise function " + std::string(name));
  Shape shape = common_shape(graph, name, operands);
  Type type = common_type(graph, name, operands);
  if (is_fp8(type)) refuse(graph, Error::Type, name, operands, kCastFirst);
  if (function->operands == Truths) type = Type::U1;
  if (function->operands == Floats && !is_float(type)) type = promoted_type(type, Type::F16);
  if (function->operands == Quotient && !is_float(type)) type = Type::F64;
  if (type == Type::U1 && function->on_truths.empty()) refuse(graph, Error::Type, name, operands, "it needs numbers");
  const auto is_whole = [&](NodeId x) { return is_integer(graph[x].type); };
  if (function->operands == Integers && is_float(type))
    refuse(graph, Error::Type, name, operands, "it needs integers of a common type");
  // The scalar operator compares any two integers by value.
  const bool by_value =
      function->operands == Compared && std::ranges::all_of(operands, is_whole) &&
      (is_float(type) || is_oversized(graph, operands[0], type) || is_oversized(graph, operands[1], type));
  for (NodeId& operand : operands) {
    operand = by_value || function->operands == Truths ? cast(graph, operand, by_value ? graph[operand].type : type)
                                                       : convert(graph, operand, type);
  }
  return graph.add({.kind = Kind::Elementwise,
                    .type = function->operands == Compared ? Type::U1 : type,
                    .shape = std::move(shape),
                    .inputs = std::move(operands),
                    .name = type == Type::U1 ? function->on_truths : function->scalar_operator});
}

NodeId where(Graph& graph, NodeId condition, NodeId yes, NodeId no) {
  Shape shape = common_shape(graph, "where", std::array{condition, yes, no});
  const Type type = common_type(graph, "where", std::array{yes, no});
  return graph.add({Kind::Where,
                    type,
                    std::move(shape),
                    {cast(graph, condition, Type::U1), convert(graph, yes, type), convert(graph, no, type)}});
}

}  // namespace qd::graph

#include "quadrants/core/frontend/block.h"

namespace qd::frontend {
namespace {

using ir::Op;
using Kind = CompileError::Kind;

// No device has this much. The device's own limit is checked when the kernel is loaded.
constexpr int64_t kMaxSharedBytes = int64_t{16} << 20;

ir::Value integer(Context& c, const Tensor& value, Type type, std::string_view role) {
  if (!value.is_scalar() || is_float(value.type())) fail(Kind::Type, "{} must be an integer scalar", role);
  return c.convert(value.at(0), type);
}

}  // namespace

void set_block_dim(Context& c, int64_t threads) {
  if (threads < 1) fail(Kind::Other, "block_dim must be positive, not {}", threads);
  c.b.emit(Op::BlockDim, Type::Void, std::array{c.b.constant(Type::I32, std::min<int64_t>(threads, INT32_MAX))});
}

ir::ArrayId declare_shared(Context& c, std::string name, Type type, const Shape& shape, const Shape& element) {
  if (c.b.depth() == 0) fail(Kind::Syntax, "a shared array must be declared inside the parallel loop that uses it");
  Shape extents = shape;
  extents.insert(extents.end(), element.begin(), element.end());
  int64_t bytes = qd::size_of(type);
  for (const int64_t extent : extents) {
    if (extent < 1) fail(Kind::Other, "each extent of a shared array must be positive, not {}", extent);
    if (extent > kMaxSharedBytes / bytes)
      fail(Kind::Other, "a shared array of over {} bytes fits no GPU", kMaxSharedBytes);
    bytes *= extent;
  }
  ir::Array array = ir::Array::packed(std::move(name), type, ir::Space::Shared, extents);
  array.element_rank = element.size();
  return c.b.function().add_array(std::move(array));
}

std::optional<Tensor> block_operation(Context& c, std::string_view name, std::span<const Tensor> operands) {
  const Op op = ir::op_named(name).value_or(Op::Undef);
  if (!is_block_operation(op) || std::ssize(operands) != info(op).arity)
    fail(Kind::Other, "there is no block operation '{}' with {} operands", name, operands.size());
  const auto vote = [&] { return c.truth(operands[0], "a vote"); };
  const auto members = [&] { return integer(c, operands.back(), Type::U64, "a mask of lanes"); };
  switch (op) {
    case Op::CountingBarrier:
      return c.scalar(c.b.emit(op, Type::I32, std::array{vote()}));
    case Op::Ballot:
      return c.scalar(c.b.emit(op, Type::U64, std::array{vote(), members()}));
    case Op::ActiveLanes:
      return c.scalar(c.b.emit(op, Type::U64, {}));
    case Op::Shuffle: {
      std::array inputs{ir::kNoValue, integer(c, operands[1], Type::I32, "a lane"),
                        integer(c, operands[2], Type::I32, "a width"), members()};
      Tensor moved = operands[0];
      for (Scalar& element : moved.elements) {
        inputs[0] = c.value_of(element);
        element = c.scalar(c.b.emit(op, element.type, inputs));
      }
      return moved;
    }
    default:
      if (info(op).effect == ir::Effect::Read) return c.scalar(c.b.emit(op, Type::I32, {}));
      c.b.emit(op, Type::Void, operands.empty() ? ir::Values{} : ir::Values{members()});
      return std::nullopt;
  }
}

}  // namespace qd::frontend

#include "quadrants/core/frontend/block.h"

namespace qd::frontend {
namespace {

using ir::Op;
using Kind = CompileError::Kind;

// No device has this much. The device's own limit is checked when the kernel is loaded.
constexpr int64_t kMaxSharedBytes = int64_t{16} << 20;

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

std::optional<Tensor> block_operation(Context& c, std::string_view name) {
  const Op op = ir::op_named(name).value_or(Op::Undef);
  if (!is_block_operation(op)) fail(Kind::Other, "there is no block operation '{}'", name);
  const bool gives_index = info(op).effect == ir::Effect::Read;
  const ir::Value value = c.b.emit(op, gives_index ? Type::I32 : Type::Void, {});
  return gives_index ? std::optional<Tensor>(c.scalar(value)) : std::nullopt;
}

}  // namespace qd::frontend

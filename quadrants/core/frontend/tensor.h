// The front end's values: scalars, vectors and matrices, held as lists of scalar IR values.
#pragma once

#include <string>
#include <vector>

#include "quadrants/core/ir/function.h"

namespace qd::frontend {

struct Scalar {
  Type type = Type::Void;
  ir::Value value = ir::kNoValue;
  // A literal has no value yet. `type` is what it promotes as, and it is converted from this, at full precision.
  Number literal;

  bool is_literal() const { return value == ir::kNoValue; }
  bool is_oversized() const { return is_literal() && is_integer(type) && !literal.fits(type); }
};

// No extents for a scalar, one for a vector, two for a matrix.
using Shape = std::vector<int64_t>;

int64_t size_of(const Shape& shape);
std::string describe(const Shape& shape);

struct Tensor {
  Shape shape;
  std::vector<Scalar> elements;  // row-major, all of one type, never empty

  Tensor(Scalar scalar) : elements{scalar} {}  // NOLINT(google-explicit-constructor)
  Tensor(Shape shape, std::vector<Scalar> elements) : shape(std::move(shape)), elements(std::move(elements)) {}

  Type type() const { return elements.front().type; }
  bool is_scalar() const { return shape.empty(); }
  // A scalar stands for every position.
  const Scalar& at(size_t position) const { return elements[is_scalar() ? 0 : position]; }
  // The elements at `positions`, arranged as `new_shape`.
  Tensor gather(std::span<const int64_t> positions, Shape new_shape) const;
};

}  // namespace qd::frontend

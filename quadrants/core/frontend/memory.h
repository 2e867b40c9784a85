// Parameters, variables and array elements: everything that is read or written.
#pragma once

#include "quadrants/core/frontend/context.h"

namespace qd::frontend {

// A run of an array's only axis, by two i32 values.
struct Window {
  ir::Value offset = ir::kNoValue;
  ir::Value size = ir::kNoValue;
};

// How the program's indices relate to an array's own, which count from zero.
struct Numbering {
  Shape origin;                    // the lowest index on each axis, or nothing
  Window window;                   // if set, indices count from its start and must stay inside it
  ir::Value index = ir::kNoValue;  // within the window
};

// An assignable scalar, vector or matrix. Its indices are checked when it is read or written.
struct Place {
  ir::ArrayId array = 0;
  Type type = Type::Void;
  Shape shape;
  ir::Values outer;       // indices on the array's own axes
  ir::Values components;  // for each element in turn, indices on the element's axes
  Numbering numbering;

  // The elements at `positions`, arranged as `new_shape`.
  Place gather(std::span<const int64_t> positions, Shape new_shape) const;
};

// Puts scalar components of one place together again.
Place join(Shape shape, std::span<const Place> components);

struct ScalarParameter {
  uint32_t slot;
  Tensor value;
};

// A scalar, or a vector or matrix passed in consecutive slots.
ScalarParameter add_parameter(Context& c, Type type, const Shape& shape);
// `array` has either fixed strides and extents throughout, or no fixed strides.
ir::ArrayId add_array_parameter(Context& c, ir::Array array);
// Appends the elements to the kernel's results.
void add_result(Context& c, const Tensor& value);

// A variable of the initial value's type and shape, which lives in the open region at `depth`.
Place declare(Context& c, std::string name, const Tensor& initial, size_t depth);
// A u1 variable that is false on entry to the region at `depth`, and true from here on.
Place raise_flag(Context& c, size_t depth);

// Vectors among `indices` are flattened.
Place element(Context& c, ir::ArrayId array, std::span<const Tensor> indices, Numbering numbering = {});
Place component(Context& c, const Place& place, std::span<const Tensor> indices);
Tensor component(Context& c, const Tensor& tensor, std::span<const Tensor> indices);

Tensor load(Context& c, const Place& place, ir::Op op = ir::Op::Load);
void store(Context& c, const Place& place, const Tensor& value);
// Multiplies atomically in the float type `product`, and converts the result to the place's type.
void scale(Context& c, const Place& place, const Tensor& factor, Type product);
// These return the previous value.
Tensor atomic(Context& c, Combine combine, const Place& place, const Tensor& value);
Tensor compare_swap(Context& c, const Place& place, const Tensor& expected, const Tensor& desired);

}  // namespace qd::frontend

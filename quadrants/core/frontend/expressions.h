// Operations on whole vectors and matrices, expanded into scalars.
#pragma once

#include <variant>

#include "quadrants/core/frontend/operators.h"

namespace qd::frontend {

// Element by element. Scalars broadcast; other shapes must be equal.
Tensor apply(Context& c, const Operator& op, std::span<const Tensor> operands);
// Folds the elements with a binary operator, from the left.
Tensor reduce(Context& c, const Operator& op, const Tensor& tensor);
Tensor matmul(Context& c, const Tensor& left, const Tensor& right);
Tensor cast(Context& c, const Tensor& tensor, Type type);
Tensor bit_cast(Context& c, const Tensor& tensor, Type type);

// Joins the elements of `parts` into one vector or matrix, of `type` or else of the type that they promote to.
Tensor assemble(Context& c, Shape shape, std::span<const Tensor> parts, std::optional<Type> type);

// A float in [0, 1), or any integer.
Tensor random(Context& c, Type type);

struct Formatted {
  Tensor value;
  std::string spec;
};
using Text = std::vector<std::variant<std::string, Formatted>>;

void print(Context& c, const Text& text);
// Fails at run time with `text`.
void fail_assertion(Context& c, const Text& text);

}  // namespace qd::frontend

#include "quadrants/core/frontend/tensor.h"

#include <fmt/format.h>

#include <numeric>

namespace qd::frontend {

int64_t size_of(const Shape& shape) { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

std::string describe(const Shape& shape) {
  if (shape.empty()) return "a scalar";
  if (shape.size() == 1) return fmt::format("a vector of {}", shape[0]);
  return fmt::format("a {}x{} matrix", shape[0], shape[1]);
}

Tensor Tensor::gather(std::span<const int64_t> positions, Shape new_shape) const {
  std::vector<Scalar> picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(elements.at(position));
  return {std::move(new_shape), std::move(picked)};
}

}  // namespace qd::frontend

#include "quadrants/api/storage.h"

#include <fmt/format.h>

#include "quadrants/runtime/errors.h"

namespace qd {

Storage::Storage(std::shared_ptr<Runtime> runtime, Type type, std::vector<int64_t> extents, size_t element_rank,
                 const std::vector<size_t>& order)
    : runtime(std::move(runtime)),
      type(type),
      extents(std::move(extents)),
      strides(order.size()),
      element_rank(element_rank),
      bytes(size_of(type)) {
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides.at(*axis) = bytes;
    if (__builtin_mul_overflow(bytes, this->extents.at(*axis), &bytes)) {
      throw RuntimeError(fmt::format("cannot allocate an array of shape ({})", fmt::join(this->extents, ", ")));
    }
  }
  buffer = device().allocate(bytes, runtime::Contents::Zeros);
}

}  // namespace qd

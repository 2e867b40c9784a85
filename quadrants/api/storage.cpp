#include "quadrants/api/storage.h"

#include <fmt/format.h>

#include "quadrants/runtime/errors.h"

namespace qd {

Storage::Storage(std::shared_ptr<Runtime> runtime, Type type, std::vector<int64_t> extents, size_t element_rank,
                 const std::vector<size_t>& order, runtime::Contents contents)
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
  buffer = device().allocate(bytes, contents);
}

Storage::Storage(const Storage& whole, int64_t offset, Type type, std::vector<int64_t> extents,
                 std::vector<int64_t> strides, size_t element_rank)
    : runtime(whole.runtime),
      type(type),
      extents(std::move(extents)),
      strides(std::move(strides)),
      element_rank(element_rank),
      bytes(size_of(type)) {
  bool fits = offset >= 0 && this->extents.size() == this->strides.size() && element_rank <= this->extents.size();
  for (size_t axis = 0; fits && axis < this->extents.size(); ++axis) {
    int64_t reach = 0;
    fits = this->extents[axis] > 0 && this->strides[axis] > 0 &&
           !__builtin_mul_overflow(this->extents[axis] - 1, this->strides[axis], &reach) &&
           !__builtin_add_overflow(bytes, reach, &bytes);
  }
  if (!fits || bytes > whole.bytes - offset) throw RuntimeError("this view does not fit its storage");
  buffer = runtime::Buffer(whole.buffer, whole.buffer.get() + offset);
}

}  // namespace qd

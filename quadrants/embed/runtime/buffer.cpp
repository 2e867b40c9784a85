#include <fmt/format.h>

#include "quadrants/embed/state.h"
#include "quadrants/errors.h"
#include "quadrants/runtime/packing.h"

namespace quadrants {
namespace detail {

std::string describe(ValueType type) {
  if (!is_possible(type)) return "an impossible type";
  const std::string_view name = name_of(internal(type.scalar));
  return type.rows == 0 ? std::string(name) : fmt::format("{}[{}]", name, fmt::join(type.shape(), ", "));
}

}  // namespace detail

namespace {

using detail::Access;
using detail::BufferState;
using detail::internal;

int64_t scalar_bytes(const BufferState& buffer) { return size_of(internal(buffer.element.scalar)); }
size_t packed_bytes(const BufferState& buffer) { return qd::aot::count_of(buffer.extents) * scalar_bytes(buffer); }

// In row-major order, with no memory yet.
std::shared_ptr<BufferState> shaped(const Device* device, ValueType element, const Shape& shape) {
  if (!detail::is_possible(element)) throw ArgumentError("a buffer cannot have elements of an impossible type");
  auto buffer = std::make_shared<BufferState>(BufferState{.element = element, .rank = shape.size(), .extents = shape});
  if (device && device->arch() != Arch::Cpu) buffer->gpu = Access::state(*device);
  for (const int64_t extent : element.shape()) buffer->extents.push_back(extent);
  int64_t bytes = scalar_bytes(*buffer);
  for (const int64_t extent : buffer->extents) {
    if (extent < 0 || extent > INT32_MAX || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      throw ArgumentError(fmt::format("a buffer cannot have the shape ({})", fmt::join(shape, ", ")));
    }
  }
  buffer->strides = qd::runtime::packed_strides(internal(element.scalar), buffer->extents);
  return buffer;
}

void set_strides(BufferState& buffer, const Shape& strides) {
  if (strides.size() != buffer.rank) {
    throw ArgumentError(fmt::format("a buffer of rank {} cannot have {} strides", buffer.rank, strides.size()));
  }
  double span = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    span += std::abs(static_cast<double>(strides[axis]) * static_cast<double>(buffer.extents[axis]));
    if (strides[axis] % scalar_bytes(buffer) != 0 || span > 0x1p60) {
      throw ArgumentError(fmt::format("a buffer of {} cannot have the strides ({}), which are in bytes",
                                      detail::describe(buffer.element), fmt::join(strides, ", ")));
    }
    buffer.strides[axis] = strides[axis];
  }
}

qd::runtime::StridedArray to_copy(const BufferState& buffer, size_t bytes) {
  if (bytes != packed_bytes(buffer)) {
    throw ArgumentError(fmt::format("the buffer holds {} bytes, not {}", packed_bytes(buffer), bytes));
  }
  return {buffer.gpu ? &buffer.gpu->runtime->device() : nullptr, buffer.memory.get(), internal(buffer.element.scalar),
          buffer.extents, buffer.strides};
}

}  // namespace

AnyBuffer::AnyBuffer(const Device& device, ValueType element, const Shape& shape) {
  const std::shared_ptr<BufferState> buffer = shaped(&device, element, shape);
  buffer->memory = detail::in_public([&] {
    return Access::state(device)->runtime->device().allocate(std::max<size_t>(packed_bytes(*buffer), 1),
                                                             qd::runtime::Contents::Zeros);
  });
  state_ = buffer;
}

AnyBuffer::AnyBuffer(Memory memory, ValueType element, const Shape& shape, const Shape& strides) {
  const std::shared_ptr<BufferState> buffer = shaped(memory.device, element, shape);
  if (!strides.empty()) set_strides(*buffer, strides);
  if (!memory.data && packed_bytes(*buffer) != 0) throw ArgumentError("a buffer cannot wrap a null pointer");
  if (reinterpret_cast<uintptr_t>(memory.data) % scalar_bytes(*buffer) != 0) {
    throw ArgumentError(fmt::format("this address is not aligned for {}", detail::describe(element)));
  }
  buffer->memory = {qd::runtime::Buffer(), static_cast<std::byte*>(memory.data)};
  buffer->writable = memory.writable;
  state_ = buffer;
}

uint64_t AnyBuffer::next_serial() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

ValueType AnyBuffer::element() const { return state_->element; }
std::span<const int64_t> AnyBuffer::shape() const { return std::span(state_->extents).first(state_->rank); }
std::span<const int64_t> AnyBuffer::strides() const { return std::span(state_->strides).first(state_->rank); }
size_t AnyBuffer::size() const { return qd::aot::count_of(shape()); }
void* AnyBuffer::data() const { return state_->memory.get(); }
bool AnyBuffer::on_host() const { return !state_->gpu; }

void AnyBuffer::read_bytes(std::span<std::byte> to) const {
  detail::in_public([&] { read_packed(to_copy(*state_, to.size()), to.data()); });
}

void AnyBuffer::write_bytes(std::span<const std::byte> from) const {
  if (!state_->writable) throw ArgumentError("this buffer is read-only");
  detail::in_public([&] { write_packed(to_copy(*state_, from.size()), from.data()); });
}

void AnyBuffer::require_element(ValueType wanted) const {
  if (wanted == element()) return;
  throw ArgumentError(fmt::format("this buffer has elements of type {}, not {}", detail::describe(element()),
                                  detail::describe(wanted)));
}

}  // namespace quadrants

#pragma once

#include <span>

#include "quadrants/device.h"

namespace quadrants {

namespace detail {
struct BufferState;
}

// An array whose element type is known only at run time. Buffer<T> makes one.
class QUADRANTS_API AnyBuffer {
 public:
  // Allocates one in row-major order, filled with zeros.
  AnyBuffer(const Device& device, ValueType element, const Shape& shape);

  struct Memory {
    void* data;
    bool writable = true;
    const Device* device = nullptr;  // that holds it, or null for the host
  };
  // Wraps the caller's memory, which must stay valid until the work on it is done. `strides` are in bytes, one for each
  // extent, or none for row-major order.
  AnyBuffer(Memory memory, ValueType element, const Shape& shape, const Shape& strides = {});

  ValueType element() const;
  // These three leave out the element's own axes.
  std::span<const int64_t> shape() const;
  std::span<const int64_t> strides() const;
  size_t size() const;
  // The address of the first element. The host can follow it only if on_host().
  void* data() const;
  bool on_host() const;

  // These copy all elements, packed in row-major order, after the launches that were made on the buffer's device.
  void read_bytes(std::span<std::byte> to) const;
  void write_bytes(std::span<const std::byte> from) const;

 protected:
  void require_element(ValueType wanted) const;

 private:
  friend struct detail::Access;
  friend class Argument;
  explicit AnyBuffer(std::shared_ptr<const detail::BufferState> state) : state_(std::move(state)) {}
  static uint64_t next_serial();

  std::shared_ptr<const detail::BufferState> state_;
  uint64_t serial_ = next_serial();  // copies share it, and no other buffer ever has it
};

template <Value T>
class Buffer : public AnyBuffer {
 public:
  Buffer(const Device& device, const Shape& shape) : AnyBuffer(device, type_of<T>, shape) {}
  // Throws an ArgumentError if it has other elements.
  explicit Buffer(AnyBuffer any) : AnyBuffer(std::move(any)) { require_element(type_of<T>); }

  // A GPU's kernel works on a copy of host memory, which each launch makes and copies back.
  static Buffer wrap_host(T* data, const Shape& shape, const Shape& strides = {}) {
    return Buffer(AnyBuffer({data}, type_of<T>, shape, strides));
  }
  // Read-only: a kernel that writes to it refuses it.
  static Buffer wrap_host(const T* data, const Shape& shape, const Shape& strides = {}) {
    return Buffer(AnyBuffer({const_cast<T*>(data), false}, type_of<T>, shape, strides));
  }
  // Memory from cudaMalloc, hipMalloc or the like, on that GPU.
  static Buffer wrap_device(const Device& device, T* data, const Shape& shape, const Shape& strides = {}) {
    return Buffer(AnyBuffer({data, true, &device}, type_of<T>, shape, strides));
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  T* data() const { return static_cast<T*>(AnyBuffer::data()); }

  void read(std::span<T> to) const { read_bytes(std::as_writable_bytes(to)); }
  void write(std::span<const T> from) const { write_bytes(std::as_bytes(from)); }
  std::vector<T> to_vector() const
    requires(!std::same_as<T, bool>)
  {
    std::vector<T> elements(size());
    read(elements);
    return elements;
  }
};

}  // namespace quadrants

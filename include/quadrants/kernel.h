#pragma once

#include <tuple>

#include "quadrants/buffer.h"

namespace quadrants {

// A kernel with checkpoints takes this as its last argument to run from the start, and returns it if none has yielded.
inline constexpr int64_t kNoCheckpoint = INT64_MIN;

struct Parameter {
  std::string name;
  ValueType type;  // of the value, or of the array's elements
  bool is_array = false;
  int rank = 0;
};

// Refers to one argument, which must last until the call returns. So it cannot be made of a temporary.
//
// An integer converts to any type that holds it, and a float to any float. A buffer must have the parameter's scalar
// type and number of axes, counting those of the elements, and may have any strides or overlap another.
class Argument {
 public:
  template <Value T>
  Argument(const T& value) : address_(&value), type_(type_of<T>) {}
  Argument(const AnyBuffer& buffer) : address_(&buffer), serial_(buffer.serial_) {}
  Argument(const void* value, ValueType type) : address_(value), type_(type) {}
  template <Value T>
  Argument(const T&&) = delete;
  Argument(const AnyBuffer&&) = delete;

 private:
  friend struct detail::Access;
  const void* address_;
  uint64_t serial_ = 0;  // of a buffer
  ValueType type_{Type::U1};
};

// Where one result goes. It must have exactly the result's type.
struct Output {
  template <Value T>
  Output(T& value) : address(&value), type(type_of<T>) {}
  Output(void* address, ValueType type) : address(address), type(type) {}

  void* address;
  ValueType type;
};

namespace detail {
struct KernelState;
}

// Code on one device, from a Module or a Definition. Arguments that do not suit throw an ArgumentError.
class QUADRANTS_API Kernel {
 public:
  const std::string& name() const;
  const std::vector<Parameter>& parameters() const;
  // The members of a tuple or a struct count as results of their own.
  const std::vector<ValueType>& results() const;

  // Launches it, and drops any results.
  template <class... Args>
  void operator()(const Args&... arguments) const {
    launch(std::array<Argument, sizeof...(Args)>{Argument(arguments)...});
  }

  // Launches it, and returns its result, or a tuple of them, as in `call<float>(x)` or `call<int, Vec<float, 3>>(x)`.
  template <Value Result, Value... More, class... Args>
  auto call(const Args&... arguments) const {
    std::tuple<Result, More...> results;
    const auto outputs = std::apply([](auto&... each) { return std::array{Output(each)...}; }, results);
    launch(std::array<Argument, sizeof...(Args)>{Argument(arguments)...}, outputs);
    if constexpr (sizeof...(More) == 0) {
      return std::get<0>(results);
    } else {
      return results;
    }
  }

  // `outputs` has one for each result, or none.
  void launch(std::span<const Argument> arguments, std::span<const Output> outputs = {}) const;

 private:
  friend struct detail::Access;
  explicit Kernel(std::shared_ptr<const detail::KernelState> state) : state_(std::move(state)) {}
  std::shared_ptr<const detail::KernelState> state_;
};

}  // namespace quadrants

// What is behind the public handles. The runtime and compiler libraries share it, so they must be of one build.
#pragma once

#include <mutex>

#include "quadrants/api/launchable.h"
#include "quadrants/core/artifact/module.h"
#include "quadrants/kernel.h"

namespace quadrants::detail {

static_assert(static_cast<int>(Type::F8E5M2FNUZ) + 1 == qd::kTypes.size());
static_assert(static_cast<qd::Type>(Type::U8) == qd::Type::U8 && static_cast<qd::Type>(Type::F16) == qd::Type::F16);

constexpr qd::Type internal(Type type) { return static_cast<qd::Type>(type); }
constexpr bool is_possible(ValueType type) {
  return type.scalar >= Type::U1 && type.scalar <= Type::F8E5M2FNUZ && (type.rows != 0 || type.columns == 0) &&
         type.count() <= INT32_MAX;
}
inline ValueType value_type(qd::Type scalar, std::span<const int64_t> shape) {
  const auto extent = [&](size_t axis) { return static_cast<uint32_t>(axis < shape.size() ? shape[axis] : 0); };
  return {static_cast<Type>(scalar), extent(0), extent(1)};
}
// As in "f32" or "f32[3, 3]".
std::string describe(ValueType type);

// Throws the public form of the exception that is being handled.
[[noreturn]] QUADRANTS_API void rethrow_in_public();

decltype(auto) in_public(const auto& run) {
  try {
    return run();
  } catch (...) {
    rethrow_in_public();
  }
}

class QUADRANTS_API SinkHost : public qd::runtime::Host {
 public:
  explicit SinkHost(LogSink sink) : sink_(std::move(sink)) {}

  void log(LogKind kind, std::string_view text);
  void print(std::string_view text) override { log(LogKind::Print, text); }
  void warn(std::string_view message, const qd::Location& where) override;

 private:
  std::mutex mutex_;
  LogSink sink_;
};

// With the dump folder that the environment names, which the simulated drivers need.
QUADRANTS_API qd::CompileOptions default_compile_options();

struct DeviceState : qd::runtime::Peer {
  explicit DeviceState(DeviceOptions given);
  void* current_stream(qd::runtime::GpuId /*gpu*/) const override { return options.current_stream(); }

  DeviceOptions options;
  SinkHost host;
  qd::Runtime::Options runtime_options;
  std::shared_ptr<qd::Runtime> runtime;
  std::string name;
};

struct BufferState {
  qd::ArrayView view() const { return {memory.get(), extents.data(), strides.data(), writable, !gpu}; }

  std::shared_ptr<DeviceState> gpu;  // that holds it, if the host does not
  qd::runtime::Buffer memory;        // owns nothing if the caller does
  ValueType element{Type::U1};
  size_t rank = 0;
  std::vector<int64_t> extents;  // these two have the element's axes too
  std::vector<int64_t> strides;
  bool writable = true;
};

using Instantiate = std::function<std::shared_ptr<qd::Launchable>(std::shared_ptr<qd::Runtime>)>;

struct KernelState {
  // Where a parameter goes: an array's position, or a value's first slot.
  struct Use {
    static constexpr uint32_t kNowhere = ~uint32_t{0};
    uint32_t parameter;
    uint32_t place;
  };

  // Together, and in this order, these check the arguments and fill in all that the launchable needs.
  void check_count(std::span<const Argument> arguments) const;
  void bind_arrays(std::span<const Argument> arguments, std::span<qd::ArrayView> arrays) const;
  void bind_values(std::span<const Argument> arguments, std::span<uint64_t> slots) const;

  std::shared_ptr<DeviceState> device;
  Instantiate instantiate;  // it also keeps the fields alive
  std::shared_ptr<qd::Launchable> launchable;
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<ValueType> results;
  std::vector<Use> array_uses;
  std::vector<Use> value_uses;
  std::vector<std::pair<uint32_t, uint64_t>> constants;
  std::vector<std::pair<uint32_t, qd::ArrayView>> fields;
  uint64_t serial = 0;  // unlike an address, it is never used again
};

// `fields` are those of the module.
QUADRANTS_API Kernel make_kernel(const Device& device, const qd::aot::Kernel& kernel,
                                 std::span<const qd::aot::Input> inputs, std::span<const qd::ArrayView> fields,
                                 Instantiate instantiate);

// Reaches the private members of the public classes.
struct Access {
  template <class Handle, class... Args>
  static Handle make(Args&&... arguments) {
    return Handle(std::forward<Args>(arguments)...);
  }
  static const auto& state(const auto& handle) { return handle.state_; }
  static const auto& value(const auto& expression) { return expression.value_; }
  static const auto& where(const auto& operand) { return operand.where_; }
  template <class Place>
  static const auto& place(const Place& place) {
    return place.place_;
  }

  static const void* address(const Argument& argument) { return argument.address_; }
  static uint64_t serial(const Argument& argument) { return argument.serial_; }
  static ValueType type(const Argument& argument) { return argument.type_; }
  static const AnyBuffer* buffer(const Argument& argument) {
    return argument.serial_ != 0 ? static_cast<const AnyBuffer*>(argument.address_) : nullptr;
  }
};

}  // namespace quadrants::detail

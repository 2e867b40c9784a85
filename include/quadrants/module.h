#pragma once

#include <filesystem>
#include <map>

#include "quadrants/kernel.h"

namespace quadrants {

namespace detail {
struct ModuleState;
}

// Kernels that were compiled ahead of time, on one device. A module is executable code: load only what you would run.
//
// The arrays that its kernels captured are its fields. Loading allocates each, with the contents that it had when it
// was exported, unless the caller supplies a buffer on the device with the same type, shape and strides.
class QUADRANTS_API Module {
 public:
  using Fields = std::map<std::string, AnyBuffer>;

  // These throw a ModuleError that gives the cause.
  static Module load(const Device& device, const std::filesystem::path& path, const Fields& supplied = {});
  static Module from_bytes(const Device& device, std::span<const std::byte> bytes, const Fields& supplied = {});

  std::vector<std::string> kernel_names() const;
  Kernel kernel(std::string_view name) const;
  // Which of the module's targets that kernel runs.
  const std::string& target_of(std::string_view kernel) const;

  std::vector<std::string> field_names() const;
  AnyBuffer field(std::string_view name) const;
  template <Value T>
  Buffer<T> field(std::string_view name) const {
    return Buffer<T>(field(name));
  }

 private:
  friend struct detail::Access;
  explicit Module(std::shared_ptr<const detail::ModuleState> state) : state_(std::move(state)) {}
  std::shared_ptr<const detail::ModuleState> state_;
};

}  // namespace quadrants

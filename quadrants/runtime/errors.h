#pragma once

#include <stdexcept>
#include <string>

#include "quadrants/core/artifact/site.h"

namespace qd {

// An allocation or a launch that cannot be carried out.
class RuntimeError : public std::runtime_error {
  using runtime_error::runtime_error;
};

// An array argument that the kernel cannot take.
class ArgumentError : public RuntimeError {
  using RuntimeError::RuntimeError;
};

// A fault of a GPU or its driver.
class DeviceError : public RuntimeError {
  using RuntimeError::RuntimeError;
};

// A launch that its host stopped.
class Interrupted : public RuntimeError {
 public:
  Interrupted() : RuntimeError("the kernel was interrupted") {}
};

// A failed assertion or check in device code. The device is still usable, unless it was told to trap.
class KernelFailure : public RuntimeError {
 public:
  KernelFailure(SiteKind kind, const std::string& message) : RuntimeError(message), kind_(kind) {}
  SiteKind kind() const { return kind_; }

 private:
  SiteKind kind_;
};

}  // namespace qd

// Each failure has the message that Python shows for it.
#pragma once

#include <stdexcept>
#include <string>

#include "quadrants/types.h"

namespace quadrants {

class QUADRANTS_API Error : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
  ~Error() override;

  // The kernel's source line that is at fault, in Python or in C++. Empty and 0 if there is none.
  std::string file() const;
  int line() const;
};

// A mistake in a kernel's definition.
class QUADRANTS_API CompileError : public Error {
  using Error::Error;
};

// An argument that a kernel or a function cannot take. Nothing has run.
class QUADRANTS_API ArgumentError : public Error {
  using Error::Error;
};

// A module that cannot be read or written, or that has no code for the device.
class QUADRANTS_API ModuleError : public Error {
  using Error::Error;
};

// A device that is missing, or a fault of a GPU or its driver.
class QUADRANTS_API DeviceError : public Error {
  using Error::Error;
};

// A failed assertion or check in a kernel. The device is still usable.
class QUADRANTS_API AssertionError : public Error {
  using Error::Error;
};

class QUADRANTS_API BoundsError : public AssertionError {
  using AssertionError::AssertionError;
};

class QUADRANTS_API ZeroDivisionError : public AssertionError {
  using AssertionError::AssertionError;
};

}  // namespace quadrants

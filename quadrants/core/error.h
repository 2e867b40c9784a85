#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace qd {

// A mistake in the user's program, found while compiling.
class CompileError : public std::runtime_error {
 public:
  enum class Kind : uint8_t { Other, Syntax, Type, Index };

  CompileError(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// A broken invariant of the compiler itself.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message) : std::logic_error("internal compiler error: " + message) {}
};

}  // namespace qd

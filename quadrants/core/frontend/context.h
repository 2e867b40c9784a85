#pragma once

#include <fmt/core.h>

#include <set>

#include "quadrants/core/error.h"
#include "quadrants/core/frontend/tensor.h"
#include "quadrants/core/ir/builder.h"

namespace qd::frontend {

struct Options {
  Type default_fp = Type::F32;
  Type default_ip = Type::I32;
  bool check_bounds = true;
};

// The kernel under construction, and the conversions that all parts of the front end share.
class Context {
 public:
  Context(std::string name, Options options);

  Options options;
  ir::Builder b;
  // While set, reads and divisions fail only where this is true: they feed the arm of a select.
  ir::Value read_guard = ir::kNoValue;
  std::set<ir::ArrayId> clamped_arrays;

  Scalar literal(Number exact) const;
  Scalar scalar(ir::Value value) const { return {b.type_of(value), value, {}}; }

  ir::Value convert(const Scalar& scalar, Type type);
  ir::Value value_of(const Scalar& scalar) { return convert(scalar, scalar.type); }
  // The truth of an integer scalar. `role` names it in an error.
  ir::Value truth(const Tensor& condition, std::string_view role);

  uint32_t add_site(SiteKind kind, Message message);
  // Fails at run time, with `text`, unless `condition` holds.
  void check(SiteKind kind, ir::Value condition, std::string_view text);
};

// Refuses a type that has no arithmetic. `operation` names what was tried.
void require_arithmetic(std::string_view operation, Type type);

// The type that the operands promote to. A literal too large for its own type takes the others'.
Type common_type(std::span<const Scalar> operands);

template <class... Args>
[[noreturn]] void fail(CompileError::Kind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw CompileError(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace qd::frontend

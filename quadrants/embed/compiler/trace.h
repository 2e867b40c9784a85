// The kernel that this thread is defining.
#pragma once

#include <map>

#include "quadrants/core/frontend/control_flow.h"
#include "quadrants/core/frontend/memory.h"
#include "quadrants/core/frontend/stages.h"
#include "quadrants/embed/state.h"
#include "quadrants/lang.h"

namespace quadrants::detail {

namespace fe = qd::frontend;
using Kind = qd::CompileError::Kind;

// C++ can carry a value anywhere, so each remembers where it is valid.
struct Scope {
  uint64_t kernel;
  uint32_t region;
};

struct Computed {
  fe::Tensor tensor;
  Scope scope;
};

struct Located {
  fe::Place place;
  Scope scope;
  lang::Where where;
};

class Trace {
 public:
  // It is this thread's current trace for as long as it lives.
  Trace(const std::string& name, fe::Options options);
  Trace(const Trace&) = delete;
  ~Trace();

  // Returns `build(trace)`. Its nodes and its errors get the line `where`.
  static decltype(auto) at(const lang::Where& where, const auto& build) {
    Trace& trace = current(where);
    try {
      trace.move_to(where);
      return build(trace);
    } catch (const qd::CompileError& error) {
      trace.blame(where, error);
    }
  }

  Scope scope() const { return {id_, c.b.current_region()}; }
  void require_open(Scope scope) const;
  void require_top_level(std::string_view what) const;

  const fe::Tensor& read(const lang::Operand& operand) const;
  std::vector<fe::Tensor> read(std::span<const lang::Operand> operands) const;
  const fe::Place& open(const lang::Place& place) const;
  std::shared_ptr<const Computed> computed(fe::Tensor tensor) const;
  std::shared_ptr<const Located> located(fe::Place place, const lang::Where& where) const;
  lang::Expr expr(fe::Tensor tensor) const { return Access::make<lang::Expr>(computed(std::move(tensor))); }

  fe::Context c;
  fe::ControlFlow flow{c};
  fe::Stages stages{c};
  qd::aot::Kernel interface;
  std::vector<qd::aot::Input> inputs;
  uint32_t array_parameters = 0;
  bool has_jumped = false;  // out of the current body

 private:
  static Trace& current(const lang::Where& where);
  void move_to(const lang::Where& where);
  [[noreturn]] void blame(const lang::Where& where, const qd::CompileError& error) const;

  uint64_t id_;
  Trace* outer_;
  std::map<std::pair<std::string_view, uint32_t>, uint32_t> locations_;
};

inline const lang::Where& where_of(const lang::Operand& operand) { return Access::where(operand); }
qd::Type checked_type(ValueType type);

}  // namespace quadrants::detail

#include "quadrants/embed/compiler/trace.h"

#include <utility>

#include "quadrants/errors.h"

namespace quadrants::detail {
namespace {

constexpr size_t kMaxValueElements = 4096;

thread_local Trace* current_trace = nullptr;
std::atomic<uint64_t> next_id = 0;

qd::Location location_of(const lang::Where& where, std::string function) {
  return {where.file_name(), static_cast<int>(where.line()), std::move(function)};
}

[[noreturn]] void throw_at(const qd::Location& location, std::string_view message) {
  throw CompileError(fmt::format("\n{}{}", describe_location(std::array{qd::Location{}, location}, 1), message));
}

}  // namespace

Trace::Trace(const std::string& name, fe::Options options)
    : c(name, options), interface{.name = name}, id_(next_id++), outer_(std::exchange(current_trace, this)) {}

Trace::~Trace() { current_trace = outer_; }

Trace& Trace::current(const lang::Where& where) {
  if (current_trace) return *current_trace;
  throw_at(location_of(where, where.function_name()), "this can only be used inside the body of a Definition");
}

void Trace::move_to(const lang::Where& where) {
  if (has_jumped) fe::fail(Kind::Syntax, "nothing can follow break_ or continue_ in the same body");
  std::vector<qd::Location>& table = c.b.function().locations;
  const auto [entry, is_new] = locations_.try_emplace({where.file_name(), where.line()}, table.size());
  if (is_new) table.push_back(location_of(where, interface.name));
  c.b.location = entry->second;
}

void Trace::blame(const lang::Where& where, const qd::CompileError& error) const {
  throw_at(location_of(where, interface.name), error.what());
}

void Trace::require_open(Scope scope) const {
  if (scope.kernel == id_ && c.b.is_open(scope.region)) return;
  fe::fail(Kind::Syntax,
           "this value was computed in a run-time branch, loop or kernel that has ended; assign it to a Variable "
           "declared outside");
}

void Trace::require_top_level(std::string_view what) const {
  if (c.b.depth() != 0) fe::fail(Kind::Syntax, "{} must stand outside all branches and loops", what);
}

const fe::Tensor& Trace::read(const lang::Operand& operand) const {
  require_open(Access::value(operand)->scope);
  return Access::value(operand)->tensor;
}

std::vector<fe::Tensor> Trace::read(std::span<const lang::Operand> operands) const {
  std::vector<fe::Tensor> tensors;
  tensors.reserve(operands.size());
  for (const lang::Operand& operand : operands) tensors.push_back(read(operand));
  return tensors;
}

const fe::Place& Trace::open(const lang::Place& place) const {
  require_open(Access::place(place)->scope);
  return Access::place(place)->place;
}

std::shared_ptr<const Computed> Trace::computed(fe::Tensor tensor) const {
  return std::make_shared<Computed>(Computed{std::move(tensor), scope()});
}

std::shared_ptr<const Located> Trace::located(fe::Place place, const lang::Where& where) const {
  return std::make_shared<Located>(Located{std::move(place), scope(), where});
}

qd::Type checked_type(ValueType type) {
  if (!is_possible(type) || type.count() > kMaxValueElements) {
    fe::fail(Kind::Type, "a value is a scalar of a known type, or a vector or matrix of up to {} of them",
             kMaxValueElements);
  }
  return internal(type.scalar);
}

}  // namespace quadrants::detail

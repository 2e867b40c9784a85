#include "quadrants/core/ir/interpreter.h"

#include <fmt/format.h>

#include <cstring>

#include "quadrants/core/error.h"

namespace qd::ir {

void Interpreter::run(const Function& function) {
  if (values_.size() < function.nodes.size()) values_.resize(function.nodes.size());
  run(function, function.body);
}

void Interpreter::define(Value value, Number number) {
  if (values_.size() <= value) values_.resize(value + 1);
  values_[value] = number;
}

Number Interpreter::value_of(const Function& function, Value value) const {
  const Node& node = function[value];
  return node.op == Op::Const || node.op == Op::Undef ? Number{node.type, node.imm} : values_.at(value);
}

void Interpreter::run(const Function& function, const Region& region) {
  for (const Value value : region.nodes) step(function, value);
}

void Interpreter::step(const Function& function, Value value) {
  const Node& node = function[value];
  const std::span<const Value> operands = function.operands(value);
  const auto operand = [&](size_t index) { return value_of(function, operands[index]); };
  if (is_access(node.op)) return access(function, value);
  if (info(node.op).rule != TypeRule::Special)
    return define(value, fold(node.op, operand(0), operand(operands.size() - 1)));
  switch (node.op) {
    case Op::Select:
      return define(value, operand(operand(0).bits != 0 ? 1 : 2));
    case Op::Cast:
      return define(value, operand(0).cast(node.type));
    case Op::BitCast:
      return define(value, Number::from_word(node.type, operand(0).word()));
    case Op::Random:
      return define(value, {Type::U32, random_bits()});
    case Op::Clock:
      return define(value, {Type::I64, __builtin_ia32_rdtsc()});
    case Op::Check:
      if (operand(0).bits == 0) report(function, value, operands.subspan(1));
      return;
    case Op::CheckIndex:
      if (operand(0).bits >= operand(1).bits) report(function, value, operands);
      return;
    case Op::Print:
      return report(function, value, operands);
    case Op::If: {
      const Region& arm = function.region(value, operand(0).bits != 0 ? 0 : 1);
      run(function, arm);
      return assign(function, function.control(value).results, arm.yields);
    }
    case Op::For:
    case Op::Loop:
      return loop(function, value);
    case Op::Parallel:
      return sweep(function, value, 0);
    case Op::Declare:
    case Op::BlockDim:
    case Op::BlockFence:
    case Op::GridFence:
    case Op::StopGradient:
      return;
    default:
      throw CompileError(CompileError::Kind::Syntax,
                         fmt::format("'{}' is not available when a kernel runs as Python", info(node.op).name));
  }
}

void Interpreter::access(const Function& function, Value value) {
  const Node& node = function[value];
  const Array& array = function.array_of(value);
  std::byte* address = start_of(function, node.imm, is_write(node.op));
  for (size_t axis = 0; axis < array.rank(); ++axis)
    address += value_of(function, function.operand(value, axis)).as_int() * array.axes[axis].stride;
  uint64_t word = 0;
  std::memcpy(&word, address, size_of(array.type));
  const Number old = Number::from_word(array.type, array.type == Type::U1 ? word != 0 : word);
  define(value, old);
  if (!is_write(node.op)) return;
  Number next = value_of(function, function.stored_value(value));
  if (node.op == Op::CompareSwap && old != value_of(function, function.operand(value, array.rank()))) return;
  if (is_combining(node.op) && node.combine != Combine::Replace)
    next = fold(op_of(node.combine), old.cast(next.type), next).cast(array.type);
  word = next.word();
  std::memcpy(address, &word, size_of(array.type));
}

void Interpreter::report(const Function& function, Value value, std::span<const Value> holes) {
  std::vector<uint64_t> words;
  for (const Value hole : holes) words.push_back(value_of(function, hole).word());
  const Site& site = function.sites[function[value].imm];
  report(site.kind, site.message.render(words));
}

void Interpreter::loop(const Function& function, Value value) {
  const Region& body = function.region(value);
  const bool counts = function[value].op == Op::For;
  const auto bound = [&](size_t index) { return value_of(function, function.operand(value, index)).as_int(); };
  assign(function, function.carried_params(value), function.initial_values(value));
  bool goes_on = true;
  for (int64_t index = counts ? bound(0) : 0; goes_on && (!counts || index < bound(1)); ++index) {
    if (counts) define(body.params[0], Number::of(Type::I32, index));
    run(function, body);
    goes_on = value_of(function, body.yields[0]).bits != 0;
    assign(function, function.carried_params(value), std::span(body.yields).subspan(1));
  }
  assign(function, function.control(value).results, function.carried_params(value));
}

void Interpreter::sweep(const Function& function, Value parallel, size_t axis) {
  const Region& body = function.region(parallel);
  if (axis == body.params.size()) return run(function, body);
  const auto bound = [&](size_t end) {
    return value_of(function, function.operand(parallel, 2 * axis + end)).as_int();
  };
  for (int64_t index = bound(0); index < bound(1); ++index) {
    define(body.params[axis], Number::of(Type::I32, index));
    sweep(function, parallel, axis + 1);
  }
}

void Interpreter::assign(const Function& function, std::span<const Value> targets, std::span<const Value> sources) {
  std::vector<Number> numbers;
  for (const Value source : sources) numbers.push_back(value_of(function, source));
  for (size_t i = 0; i < targets.size(); ++i) define(targets[i], numbers[i]);
}

}  // namespace qd::ir

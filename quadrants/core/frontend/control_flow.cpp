#include "quadrants/core/frontend/control_flow.h"

#include <algorithm>

namespace qd::frontend {

using ir::Op;
using ir::Value;
using ir::Values;

Values ControlFlow::push(Frame::Kind kind, Values operands, size_t params) {
  Values indices = kind == Frame::Kind::Call ? Values{} : c_.b.open_region(std::vector(params, Type::I32));
  frames_.push_back({.kind = kind, .operands = std::move(operands), .depth = c_.b.depth()});
  return indices;
}

void ControlFlow::begin_if(const Tensor& condition) { push(Frame::Kind::If, {c_.truth(condition, "a condition")}); }

void ControlFlow::begin_else() {
  close_guards();
  frames_.back().then = c_.b.close_region();
  c_.b.open_region();
}

Value ControlFlow::bound(const Tensor& value) {
  if (!value.is_scalar())
    fail(CompileError::Kind::Type, "a loop bound must be a scalar, not {}", describe(value.shape));
  const Value narrow = c_.convert(value.at(0), Type::I32);
  if (!value.at(0).is_literal() && is_integer(value.type()) && promote(value.type(), Type::I32) != Type::I32) {
    const Value wide = c_.value_of(value.at(0));
    const Value fits = is_unsigned(value.type()) ? c_.b.binary_constant(Op::Le, wide, INT32_MAX)
                                                 : c_.b.binary(Op::Eq, c_.b.cast(narrow, value.type()), wide);
    c_.check(SiteKind::Assertion, fits, "a loop bound does not fit i32");
  }
  return narrow;
}

Value ControlFlow::trip_count(Value begin, Value end, Value step) {
  ir::Builder& b = c_.b;
  c_.check(SiteKind::Assertion, b.binary_constant(Op::Ne, step, 0), "the step of a range must not be zero");
  const Value back = b.binary(Op::Sub, b.cast(begin, Type::I64), b.cast(end, Type::I64));
  const Value count = b.unary(Op::Neg, b.binary(Op::FloorDiv, back, b.cast(step, Type::I64)));
  return bound(c_.scalar(b.binary_constant(Op::Max, count, 0)));
}

std::vector<Tensor> ControlFlow::begin_for(std::span<const Range> ranges, bool parallel) {
  ir::Builder& b = c_.b;
  Values bounds;
  std::vector<std::pair<Value, Value>> origins_and_steps;
  for (const Range& range : ranges) {
    const Value begin = bound(range.begin);
    const Value end = bound(range.end);
    const Value step = range.step ? bound(*range.step) : b.constant(Type::I32, 1);
    const bool unit = b.function().integer(step) == 1;
    const Value zero = b.constant(Type::I32, 0);
    bounds.insert(bounds.end(), {unit ? begin : zero, unit ? end : trip_count(begin, end, step)});
    origins_and_steps.emplace_back(unit ? zero : begin, step);
  }
  // With no axes there is one iteration.
  if (ranges.empty()) bounds = {b.constant(Type::I32, 0), b.constant(Type::I32, 1)};

  Values counters;
  if (parallel) counters = push(Frame::Kind::Parallel, bounds, bounds.size() / 2);
  for (size_t axis = 0; !parallel && axis < bounds.size() / 2; ++axis) {
    counters.push_back(push(Frame::Kind::For, {bounds[2 * axis], bounds[2 * axis + 1]}, 1)[0]);
    frames_.back().inner_axis = axis > 0;
  }
  std::vector<Tensor> indices;
  indices.reserve(ranges.size());
  for (const auto& [origin, step] : origins_and_steps) {
    indices.emplace_back(c_.scalar(b.binary(Op::Add, b.binary(Op::Mul, counters[indices.size()], step), origin)));
  }
  return indices;
}

void ControlFlow::begin_loop() { push(Frame::Kind::Loop, {}); }

void ControlFlow::begin_call() { push(Frame::Kind::Call, {}); }

void ControlFlow::begin_routine(int64_t stack_bytes) {
  push(Frame::Kind::Routine, {c_.b.constant(Type::I32, stack_bytes)});
}

void ControlFlow::call_routine(int64_t levels) {
  c_.b.emit(Op::Call, Type::Void, std::array{c_.b.constant(Type::I32, levels)});
}

void ControlFlow::close_top() {
  ir::Builder& b = c_.b;
  Frame frame = std::move(frames_.back());
  frames_.pop_back();
  if (frame.kind == Frame::Kind::Call) return;
  if (frame.kind == Frame::Kind::Parallel || frame.kind == Frame::Kind::Routine) {
    b.make_control(frame.kind == Frame::Kind::Parallel ? Op::Parallel : Op::Routine, frame.operands, b.close_region());
  } else if (frame.is_scope()) {
    const Value go_on = frame.stop ? b.unary(Op::Not, b.load(*frame.stop)) : b.boolean(true);
    b.make_control(frame.kind == Frame::Kind::For ? Op::For : Op::Loop, frame.operands, b.close_region({go_on}));
  } else if (frame.then) {
    b.make_if(frame.operands[0], std::move(*frame.then), b.close_region());
  } else {
    b.make_if(frame.operands[0], b.close_region());
  }
}

void ControlFlow::close_guards() {
  while (frames_.back().kind == Frame::Kind::Guard) close_top();
}

void ControlFlow::end() {
  close_guards();
  while (frames_.back().inner_axis) close_top();
  const bool escaped = frames_.back().escaped;
  close_top();
  if (!escaped) return;
  const Frame& scope =
      *std::find_if(frames_.rbegin(), frames_.rend(), [](const Frame& frame) { return frame.is_scope(); });
  if (scope.left) push(Frame::Kind::Guard, {c_.b.unary(Op::Not, c_.b.load(*scope.left))});
}

void ControlFlow::unwind(size_t level) {
  while (frames_.size() > level) close_top();
}

size_t ControlFlow::innermost(bool call) const {
  for (size_t i = frames_.size(); i-- > 0;) {
    if (frames_[i].kind == Frame::Kind::Call) return call ? i : kNoFrame;
    if (frames_[i].is_scope() && !call) return i;
  }
  return kNoFrame;
}

void ControlFlow::escape(size_t target, bool stops_target) {
  const auto raise = [&](const Frame& frame, std::optional<ir::ArrayId>& flag) {
    if (!flag) flag = c_.b.declare_scalar(Type::U1, frame.depth, c_.b.boolean(false));
    c_.b.store(*flag, {}, c_.b.boolean(true));
  };
  for (size_t i = target; i < frames_.size(); ++i) {
    Frame& frame = frames_[i];
    frame.escaped |= i > target;
    if (!frame.is_scope()) continue;
    raise(frame, frame.left);
    if (i == target && !stops_target) continue;
    if (frame.kind == Frame::Kind::Parallel) {
      fail(CompileError::Kind::Syntax,
           "a parallel loop cannot be left early; put qd.loop_config(serialize=True) before it to make it serial");
    }
    raise(frame, frame.stop);
  }
}

void ControlFlow::break_loop() {
  size_t loop = innermost(false);
  if (loop == kNoFrame) fail(CompileError::Kind::Syntax, "'break' outside a loop");
  while (frames_[loop].inner_axis) --loop;
  escape(loop, true);
}

void ControlFlow::continue_loop() {
  const size_t loop = innermost(false);
  if (loop == kNoFrame) fail(CompileError::Kind::Syntax, "'continue' outside a loop");
  escape(loop, false);
}

void ControlFlow::leave_call() {
  const size_t call = innermost(true);
  if (call == kNoFrame)
    fail(CompileError::Kind::Syntax, "a kernel cannot return from inside a run-time branch or loop");
  escape(call, false);
}

}  // namespace qd::frontend

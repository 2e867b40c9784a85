#include "quadrants/core/analysis/lane_shapes.h"

#include <algorithm>
#include <utility>

#include "quadrants/core/analysis/affine.h"

namespace qd::ir {
namespace {

using Kind = LaneShape::Kind;

constexpr LaneShape kUnknown{Kind::Unknown};
constexpr LaneShape kVarying{Kind::Varying};

// Small enough that a vector's worth of strides cannot wrap.
constexpr int64_t kMaxStride = 1 << 20;

LaneShape linear(int64_t stride) { return std::abs(stride) <= kMaxStride ? LaneShape{Kind::Linear, stride} : kVarying; }

bool counts_up(LaneShape shape) { return shape.kind == Kind::MostlyLinear || shape == linear(1); }

// The shape of a value that each lane takes from either `a` or `b`.
LaneShape mix(LaneShape a, LaneShape b) {
  const auto tame = [](LaneShape shape) { return counts_up(shape) || shape.is_uniform(); };
  return (counts_up(a) || counts_up(b)) && tame(a) && tame(b) ? LaneShape{Kind::MostlyLinear} : kVarying;
}

// The shape of a value that all lanes take from `a`, or all from `b`.
LaneShape join(LaneShape a, LaneShape b) {
  if (a == kUnknown || a == b) return b;
  return b == kUnknown ? a : mix(a, b);
}

}  // namespace

// Starts from optimism and only ever widens a shape, so a few sweeps reach the fixed point.
class ShapeInference {
 public:
  ShapeInference(const Function& function, Value loop, LaneShapes& result)
      : f_(function), lane_param_(function.counters(loop).back()), result_(result) {
    result_.first_ = lane_param_;
    result_.shapes_.assign(loop - lane_param_, kUnknown);
    widen(lane_param_, linear(1));
    // Each lane of a For carries values of its own.
    for (const Value param : f_.region(loop).params) {
      if (param > lane_param_) widen(param, kVarying);
    }
    while (std::exchange(changed_, false)) visit(f_.region(loop));
  }

 private:
  LaneShape shape(Value value) const {
    if (info(f_[value].op).effect != Effect::Leaf) return result_[value];
    return f_[value].op == Op::Undef ? kUnknown : LaneShape{};
  }

  void widen(Value value, LaneShape to) {
    LaneShape& current = result_.shapes_[value - result_.first_];
    // A value's own history is no reason to expect it to count up.
    to = to.is_varying() && current != kVarying ? to : join(current, to);
    changed_ |= std::exchange(current, to) != to;
  }

  void visit(const Region& region) {
    for (const Value value : region.nodes) {
      if (f_[value].op == Op::If) {
        visit_if(value);
      } else if (f_.is_control(value)) {
        visit_loop(value);
      } else {
        widen(value, transfer(value));
      }
    }
  }

  void visit_if(Value node) {
    const Control& control = f_.control(node);
    for (const Region& arm : control.regions) visit(arm);
    for (size_t i = 0; i < control.results.size(); ++i) {
      const Value yes = control.regions[0].yields[i];
      const Value no = control.regions[1].yields[i];
      const bool blended = result_.diverges(f_, node) && f_[yes].op != Op::Undef && f_[no].op != Op::Undef;
      widen(control.results[i], (blended ? mix : join)(shape(yes), shape(no)));
    }
  }

  // Lanes still in a loop have all run it equally often, so its parameters stay uniform even if it diverges.
  void visit_loop(Value node) {
    const Region& body = f_.region(node);
    const auto params = f_.carried_params(node);
    const auto initial = f_.initial_values(node);
    if (f_[node].op == Op::For) widen(body.params[0], shape(f_.operand(node, 0)));
    for (size_t i = 0; i < params.size(); ++i) widen(params[i], shape(initial[i]));
    visit(body);
    for (size_t i = 0; i < params.size(); ++i) {
      widen(params[i], shape(body.yields[i + 1]));
      widen(f_.control(node).results[i], result_.diverges(f_, node) ? kVarying : shape(params[i]));
    }
  }

  LaneShape transfer(Value value) const {
    const Op op = f_[value].op;
    if (result_.interior_.known.contains(value)) return linear(f_.type_of(value) == Type::I32 ? 1 : 0);
    if (op == Op::Atomic || op == Op::CompareSwap) return kVarying;
    if (is_access(op) && f_.array_of(value).space == Space::Local) return kVarying;
    const auto operands = f_.operands(value);
    if (std::ranges::all_of(operands, [&](Value operand) { return shape(operand).is_uniform(); })) return {};
    if (info(op).effect != Effect::Pure || !is_integer(f_.type_of(value)) || bits_of(f_.type_of(value)) < 32) {
      return kVarying;
    }
    return integer_transfer(value, shape(operands[0]), shape(operands.back()));
  }

  LaneShape integer_transfer(Value value, LaneShape a, LaneShape b) const {
    const bool both_linear = !a.is_varying() && !b.is_varying();
    const Value last = f_.operands(value).back();
    const auto constant = f_.integer(last);
    switch (f_[value].op) {
      case Op::Add:
        return both_linear ? linear(a.stride + b.stride) : mix(a, b);
      case Op::Sub:
        return both_linear ? linear(a.stride - b.stride) : mix(a, b);
      case Op::Neg:
        return both_linear ? linear(-a.stride) : kVarying;
      case Op::Mul:
        return both_linear && constant && -kMaxStride <= *constant && *constant <= kMaxStride
                   ? linear(a.stride * *constant)
                   : kVarying;
      case Op::Shl:
        return both_linear && constant && 0 <= *constant && *constant < 20 ? linear(a.stride * (1 << *constant))
                                                                           : kVarying;
      case Op::Cast:
        // Widening would break the progression where it had wrapped, which the loop's own index never does.
        if (bits_of(f_.type_of(value)) <= bits_of(f_.type_of(last)) || last == lane_param_) return a;
        return mix(a, a);
      case Op::Select: {
        const LaneShape yes = shape(f_.operand(value, 1));
        return a.is_uniform() ? join(yes, b) : mix(yes, b);
      }
      case Op::Min:
      case Op::Max:
      case Op::Abs:
        return mix(a, b);
      case Op::Mod:
      case Op::Rem:
        return b.is_uniform() && constant.value_or(64) >= 64 ? mix(a, b) : kVarying;
      case Op::And:
        return constant && (*constant & 63) == 63 ? mix(a, b) : kVarying;
      default:
        return kVarying;
    }
  }

  const Function& f_;
  Value lane_param_;
  LaneShapes& result_;
  bool changed_ = false;
};

LaneShapes::LaneShapes(const Function& function, Value loop, Interior interior) : interior_(std::move(interior)) {
  ShapeInference(function, loop, *this);
}

bool LaneShapes::diverges(const Function& function, Value control) const {
  const auto differs = [&](Value value) { return !(*this)[value].is_uniform(); };
  const Op op = function[control].op;
  if (op == Op::If) return differs(function.operand(control, 0));
  return differs(function.region(control).yields[0]) ||
         (op == Op::For && std::ranges::any_of(function.operands(control).first(2), differs));
}

bool LaneShapes::may_agree(const Function& function, Value access) const {
  return (*this)[adjacent_index(function, access)] == linear(1) &&
         std::ranges::any_of(function.indices(access), [&](Value index) { return (*this)[index] == kVarying; });
}

}  // namespace qd::ir

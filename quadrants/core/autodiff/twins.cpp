#include "quadrants/core/autodiff/twins.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "quadrants/core/autodiff/prepare.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

class TwinLowering : public Rewriter {
 public:
  explicit TwinLowering(Function& function) : Rewriter(function), has_twin_(old.nodes.size()), twin_(old.nodes.size()) {
    for (const Control& control : old.controls) {
      for (const Region& region : control.regions) yielded_.insert(region.yields.begin(), region.yields.end());
    }
    for (size_t known = SIZE_MAX; std::exchange(known, variables_.size()) != variables_.size();) {
      old.walk(old.body, [&](Value value) { spread(value); });
    }
  }

 private:
  bool is_variable(Value value) const {
    return names_array(old[value].op) && old.array_of(value).space == Space::Local;
  }

  void spread(Value value) {
    const Op op = old[value].op;
    const bool follows = std::ranges::any_of(old.operands(value), [&](Value operand) { return has_twin_[operand]; });
    if (is_variable(value) && follows) variables_.try_emplace(old[value].imm);
    has_twin_[value] =
        is_float(old.type_of(value)) &&
        (is_variable(value) ? variables_.contains(old[value].imm)
                            : op == Op::Twin || (follows && info(op).effect == Effect::Pure && op != Op::Attach));
  }

  // The exact value, with its twin's derivative added.
  Value settled(Value value) {
    const Value exact = mapped(value);
    if (twin_[value] == kNoValue) return exact;
    const Type type = computing_type(old.type_of(value));
    const Value sum = b.binary(Op::Add, b.cast(exact, type), b.cast(twin_[value], type));
    return b.cast(b.binary(Op::Attach, b.cast(exact, type), sum), old.type_of(value));
  }

  // Conditions and indices stay exact.
  Value twin_of(Value value) { return twin_[value] != kNoValue ? twin_[value] : detach(b, mapped(value)); }

  void emit(Value value, uint64_t imm, Value (TwinLowering::*operand_for)(Value), Value& result) {
    Values operands;
    for (const Value operand : old.operands(value)) operands.push_back((this->*operand_for)(operand));
    result = b.emit(old[value].op, old[value].type, operands, imm, old[value].combine);
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    const auto variable = is_variable(value) ? variables_.find(node.imm) : variables_.end();
    if (node.op == Op::Twin) {
      map(value, settled(old.operand(value, 0)));
      twin_[value] = settled(old.operand(value, 1));
    } else if (variable != variables_.end() || has_twin_[value]) {
      copy(value);
      if (node.op == Op::Declare) {
        variable->second = b.declare(old.array_of(value), b.depth());
      } else {
        emit(value, variable != variables_.end() ? variable->second : node.imm, &TwinLowering::twin_of, twin_[value]);
      }
    } else if (node.op == Op::Attach || is_write(node.op)) {
      Value result = kNoValue;
      emit(value, node.imm, &TwinLowering::settled, result);
      map(value, result);
    } else {
      copy(value);
    }
    if (has_twin_[value] && yielded_.contains(value)) {
      map(value, settled(value));
      twin_[value] = kNoValue;
    }
  }

  std::vector<bool> has_twin_;
  Values twin_;
  std::set<Value> yielded_;
  std::map<ArrayId, ArrayId> variables_;  // that may hold a value with a twin, and where that is kept
};

}  // namespace

void lower_twins(Function& function) {
  if (std::ranges::count(function.nodes, Op::Twin, &Node::op) != 0) TwinLowering(function).run();
}

}  // namespace qd::ad

#include "quadrants/core/analysis/routines.h"

#include <algorithm>

#include "quadrants/core/error.h"

namespace qd::ir {
namespace {

void find_callees(const Function& function, const Region& region, Values& around, std::map<Value, Value>& callees) {
  for (const Value value : region.nodes) {
    const Op op = function[value].op;
    if (op == Op::Call) {
      const auto level = static_cast<size_t>(function.integer(function.operand(value, 0)).value_or(-1));
      if (level >= around.size()) throw InternalError("a call is outside its routine");
      callees[value] = around[around.size() - 1 - level];
    }
    if (!function.is_control(value)) continue;
    if (op == Op::Routine) around.push_back(value);
    for (const Region& inner : function.control(value).regions) find_callees(function, inner, around, callees);
    if (op == Op::Routine) around.pop_back();
  }
}

}  // namespace

std::map<Value, Value> callees_of(const Function& function) {
  std::map<Value, Value> callees;
  Values around;
  find_callees(function, function.body, around, callees);
  return callees;
}

CallLayout::CallLayout(const Function& function, Value routine, const std::map<Value, Value>& callees)
    : f_(function), callees_(callees) {
  for (const auto& [call, callee] : callees) called_.insert(callee);
  find_split(routine);
  visit_split(routine);
}

bool CallLayout::find_split(Value node) {
  bool found = f_[node].op == Op::Call;
  if (f_.is_control(node)) {
    for (const Region& region : f_.control(node).regions) {
      for (const Value inner : region.nodes) found |= find_split(inner);
    }
    if (found && !f_.control(node).results.empty()) throw InternalError("a call is inside a node with results");
  }
  if (found) split_.insert(node);
  return found;
}

void CallLayout::define(Value node) {
  const Lifetime here{position_, position_};
  if (f_[node].op == Op::Declare) arrays[f_[node].imm] = here;
  if (f_.type_of(node) != Type::Void) values[node] = here;
  if (!f_.is_control(node)) return;
  for (const Value result : f_.control(node).results) values[result] = here;
}

void CallLayout::use(Lifetime& lifetime, size_t stretch_start) {
  lifetime.last = position_;
  lifetime.crosses |= lifetime.first < stretch_start;
  const auto outermost =
      std::ranges::find_if(repeating_, [&](const auto& each) { return each.first > lifetime.first; });
  if (outermost != repeating_.end()) outermost->second.insert(&lifetime);
}

void CallLayout::use_operands(std::span<const Value> operands, size_t stretch_start) {
  for (const Value operand : operands) {
    if (const auto found = values.find(operand); found != values.end()) use(found->second, stretch_start);
  }
}

void CallLayout::visit(const Region& region) {
  size_t stretch_start = position_ + 1;
  const auto note_uses = [&](Value node) {
    f_.for_each_use(node, [&](Value used) { use_operands(std::array{used}, stretch_start); });
    const auto array = is_access(f_[node].op) ? arrays.find(f_[node].imm) : arrays.end();
    if (array != arrays.end()) use(array->second, stretch_start);
  };
  for (const Value node : region.nodes) {
    if (is_split(node)) {
      visit_split(node);
      stretch_start = position_ + 1;
      continue;
    }
    ++position_;
    f_.walk({.nodes = {node}}, note_uses);
    define(node);
  }
  use_operands(region.yields, ++position_);
}

void CallLayout::visit_split(Value node) {
  const Op op = f_[node].op;
  use_operands(f_.operands(node), ++position_);
  starts_[node] = position_;
  if (op == Op::Call) return;
  const bool repeats = is_loop(op) || called_.contains(node);
  if (repeats) repeating_.emplace_back(position_, std::set<Lifetime*>{});
  for (const Region& region : f_.control(node).regions) visit(region);
  if (op == Op::For) use_operands(f_.operands(node).last(1), position_);
  if (op == Op::For || called_.contains(node)) controls[node] = {starts_[node], position_, true};
  if (!repeats) return;
  for (Lifetime* lifetime : repeating_.back().second) lifetime->last = position_;
  repeating_.pop_back();
}

bool CallLayout::is_kept(const Lifetime& lifetime, Value call) const {
  const size_t at = starts_.at(call);
  return lifetime.crosses && starts_.at(callees_.at(call)) <= lifetime.first && lifetime.first < at &&
         at < lifetime.last;
}

}  // namespace qd::ir

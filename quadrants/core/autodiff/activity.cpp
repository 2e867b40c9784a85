#include "quadrants/core/autodiff/activity.h"

#include <algorithm>

#include "quadrants/core/autodiff/derivatives.h"

namespace qd::ad {

using namespace ir;

namespace {

// Marks all that can be reached from `pending`.
Activity::Set reach(size_t size, Values pending, auto&& for_each_next) {
  Activity::Set reached(size);
  while (!pending.empty()) {
    const Value vertex = pending.back();
    pending.pop_back();
    if (vertex == kNoValue || reached[vertex]) continue;
    reached[vertex] = true;
    for_each_next(vertex, [&](Value next) { pending.push_back(next); });
  }
  return reached;
}

}  // namespace

void Activity::index(const Region& region, Value owner) {
  const auto adopt = [&](Value value) {
    parent_[value] = owner;
    first_[owner] = std::min({first_[owner], value, first_[value]});
  };
  std::ranges::for_each(region.params, adopt);
  for (const Value value : region.nodes) {
    if (is_write(f_[value].op) || f_[value].op == Op::Declare) writes_[f_[value].imm].push_back(value);
    if (f_.is_control(value)) {
      for (const Region& inner : f_.control(value).regions) index(inner, value);
      std::ranges::for_each(f_.control(value).results, adopt);
    }
    adopt(value);
  }
}

// With `smooth`, only the inputs that a derivative can come from.
void Activity::for_each_input(Value vertex, bool smooth, auto&& visit) const {
  if (vertex >= f_.nodes.size()) {
    for (const Value write : writes_[vertex - f_.nodes.size()]) {
      if (!smooth || f_[write].op != Op::Declare) visit(smooth ? f_.stored_value(write) : write);
    }
    return;
  }
  const Op op = f_[vertex].op;
  if (info(op).effect == Effect::Projection) {
    const Value owner = f_.owner(vertex);
    if (!smooth) visit(owner);
    if (f_[owner].op == Op::If) {
      for (const Region& arm : f_.control(owner).regions) visit(arm.yields[f_.position(vertex)]);
    } else if (f_.counter_bounds(vertex).empty()) {
      const size_t position = f_.position(vertex) - (op == Op::Param && f_[owner].op == Op::For ? 1 : 0);
      visit(f_.initial_values(owner)[position]);
      visit(f_.region(owner).yields[position + 1]);
    }
    return;
  }
  if (is_access(op) && f_.type_of(vertex) != Type::Void && is_temporary(f_.array_of(vertex)))
    visit(vertex_of(f_[vertex].imm));
  auto operands = f_.operands(vertex);
  if (smooth) {
    if (op == Op::Shuffle) visit(operands[0]);
    for (size_t i = 0; i < operands.size() && info(op).effect == Effect::Pure; ++i) {
      if (has_derivative(op, i)) visit(operands[i]);
    }
    return;
  }
  visit(parent_[vertex]);
  if (op == Op::Attach || op == Op::Twin) operands = operands.first(1);
  if (is_loop(op)) {
    visit(f_.region(vertex).yields[0]);
    operands = operands.first(op == Op::For ? 2 : 0);
  }
  std::ranges::for_each(operands, visit);
}

void Activity::find_active(const Options& options) {
  Values sinks;
  for (const auto& [array, derivative] : options.derivatives) {
    for (const Value write : writes_[array]) sinks.push_back(f_.stored_value(write));
  }
  Values sources;
  std::vector<Values> users(vertex_of(f_.arrays.size()));
  reach(users.size(), sinks, [&](Value vertex, auto&& follow) {
    const bool is_array = vertex >= f_.nodes.size();
    if (!is_array && !is_float(f_.type_of(vertex))) return;
    if (!is_array && is_access(f_[vertex].op) && options.derivatives.contains(f_[vertex].imm))
      sources.push_back(vertex);
    for_each_input(vertex, true, [&](Value input) {
      users[input].push_back(vertex);
      follow(input);
    });
  });
  active_ =
      reach(users.size(), sources, [&](Value vertex, auto&& follow) { std::ranges::for_each(users[vertex], follow); });
  for (const auto& [array, derivative] : options.derivatives) active_[vertex_of(array)] = true;
}

Activity::Activity(const Function& function, const Options& options)
    : f_(function), parent_(f_.nodes.size()), first_(f_.nodes.size(), UINT32_MAX), writes_(f_.arrays.size()) {
  index(f_.body, kNoValue);
  find_active(options);
  Values working;
  for (Value value = 1; value < f_.nodes.size(); ++value) {
    const Op op = f_[value].op;
    if (active_[value]) working.push_back(op == Op::Result ? f_.owner(value) : value);
    if (is_write(op) && is_active_array(f_[value].imm) && (op == Op::Store || active_[f_.stored_value(value)])) {
      working.push_back(value);
    }
  }
  propagates_ = reach(f_.nodes.size(), working, [&](Value value, auto&& follow) { follow(parent_[value]); });
}

Activity::Set Activity::closure(Values pending, Value control) const {
  const auto is_inside = [&](Value v) { return control == kNoValue || v >= f_.nodes.size() || contains(control, v); };
  std::erase_if(pending, [&](Value value) { return !is_inside(value); });
  return reach(active_.size(), std::move(pending), [&](Value vertex, auto&& follow) {
    for_each_input(vertex, false, [&](Value input) {
      if (is_inside(input)) follow(input);
    });
  });
}

Activity::Set Activity::needed(Value control, const Values& also) const {
  Values read = also;
  const auto add_reads = [&](Value value) {
    if (!propagates_[value]) return;
    const Op op = f_[value].op;
    const auto operands = f_.operands(value);
    if (f_.is_control(value)) read.push_back(value);
    if (is_access(op)) read.insert(read.end(), operands.begin(), operands.begin() + std::ssize(f_.indices(value)));
    unsigned inputs = 0;
    for (size_t i = 0; i < operands.size() && info(op).effect == Effect::Pure; ++i) {
      if (active_[operands[i]]) inputs |= derivative_inputs(op, i);
    }
    if (inputs & 1) read.push_back(operands[0]);
    if ((inputs & 2) || op == Op::Twin) read.push_back(operands[1]);
    if (inputs & kResultBit) read.push_back(value);
  };
  if (control == kNoValue) {
    f_.walk(f_.body, add_reads);
  } else {
    for (const Region& region : f_.control(control).regions) f_.walk(region, add_reads);
  }
  return closure(std::move(read), control);
}

}  // namespace qd::ad

#include "quadrants/core/analysis/accumulators.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace qd::ir {
namespace {

// Follows the values that hold "the parameter, combined with some terms" through the loop's body.
class AccumulatorTrail {
 public:
  AccumulatorTrail(const Function& function, Value param) : f_(function), partial_{param} {}

  bool holds(Value value) const { return partial_.contains(value); }
  const std::unordered_set<Value>& partials() const { return partial_; }
  std::optional<Combine> combine() const { return combine_; }

  // False if a partial result is used in any other way.
  bool follow(const Region& region) {
    return std::ranges::all_of(
        region.nodes, [&](Value value) { return f_.is_control(value) ? follow_control(value) : follow_node(value); });
  }

 private:
  int64_t count(std::span<const Value> values) const {
    return std::ranges::count_if(values, [&](Value value) { return holds(value); });
  }

  bool follow_node(Value value) {
    const auto operands = f_.operands(value);
    const int64_t used = count(operands);
    if (used == 0) return true;
    partial_.insert(value);
    if (f_[value].op == Op::Select) return used == 2 && !holds(operands[0]);
    const Op op = f_[value].op == Op::Sub && holds(operands[0]) ? Op::Add : f_[value].op;
    for (const Combine how :
         {Combine::Add, Combine::Mul, Combine::Min, Combine::Max, Combine::And, Combine::Or, Combine::Xor}) {
      if (op_of(how) == op) return used == 1 && std::exchange(combine_, how).value_or(how) == how;
    }
    return false;
  }

  // One that takes the partial result over, and hands it back.
  bool follow_inner_loop(Value loop) {
    const auto initial = f_.initial_values(loop);
    const auto position = std::ranges::find_if(initial, [&](Value value) { return holds(value); }) - initial.begin();
    if (count(f_.operands(loop)) != 1 || position == std::ssize(initial)) return false;
    const Region& body = f_.region(loop);
    partial_.insert({f_.carried_params(loop)[position], f_.control(loop).results[position]});
    return follow(body) && count(body.yields) == 1 && holds(body.yields[position + 1]);
  }

  bool follow_control(Value value) {
    const Control& control = f_.control(value);
    if (count(f_.operands(value)) != 0) return is_loop(f_[value].op) && follow_inner_loop(value);
    for (const Region& region : control.regions) {
      if (!follow(region)) return false;
    }
    if (f_[value].op != Op::If) return count(control.regions[0].yields) == 0;
    for (size_t i = 0; i < control.results.size(); ++i) {
      const int64_t arms = count(std::array{control.regions[0].yields[i], control.regions[1].yields[i]});
      if (arms == 1) return false;
      if (arms == 2) partial_.insert(control.results[i]);
    }
    return true;
  }

  const Function& f_;
  std::unordered_set<Value> partial_;
  std::optional<Combine> combine_;
};

std::optional<AccumulatorTrail> trail_of(const Function& function, Value loop, size_t position) {
  const Region& body = function.region(loop);
  AccumulatorTrail trail(function, function.carried_params(loop)[position]);
  if (!trail.follow(body)) return std::nullopt;
  for (size_t i = 0; i < body.yields.size(); ++i) {
    if (trail.holds(body.yields[i]) != (i == position + 1)) return std::nullopt;
  }
  return trail;
}

}  // namespace

std::optional<Combine> accumulation_of(const Function& function, Value loop, size_t position) {
  const auto trail = trail_of(function, loop, position);
  return trail ? trail->combine() : std::nullopt;
}

bool needs_blocks(const Function& function, Value loop, size_t position, int64_t most_trips) {
  // A loop that goes on with the sum of one around it gives that one a single term.
  constexpr int64_t kFewTerms = 16;
  // Following a sum takes a walk of the body. One this large never runs millions of rounds.
  constexpr size_t kMaxSteps = 1 << 21;
  const auto params = function.carried_params(loop);
  const bool is_fresh = function[function.initial_values(loop)[position]].op == Op::Const;
  return function.type_of(params[position]) == Type::F32 && most_trips > (is_fresh ? 4 * kFewTerms : kFewTerms) &&
         (loop - params[0]) * params.size() <= kMaxSteps && accumulation_of(function, loop, position) == Combine::Add;
}

Values partial_sums(const Function& function, Value loop, size_t position) {
  const auto trail = trail_of(function, loop, position);
  if (!trail || trail->combine() != Combine::Add) return {};
  return {trail->partials().begin(), trail->partials().end()};
}

}  // namespace qd::ir

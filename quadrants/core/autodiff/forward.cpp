#include "quadrants/core/autodiff/activity.h"
#include "quadrants/core/autodiff/derivatives.h"
#include "quadrants/core/autodiff/prepare.h"
#include "quadrants/core/autodiff/twins.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

class Tangents : public Rewriter {
 public:
  Tangents(Function& function, const Options& options)
      : Rewriter(function), activity_(old, options), duals_(options.derivatives), tangent_(old.nodes.size()) {
    for (ArrayId id = 0; id < old.arrays.size(); ++id) {
      const Space space = old.arrays[id].space;
      if (activity_.is_active_array(id) && (space == Space::Frame || space == Space::Shared)) {
        duals_[id] = b.function().add_array(dual_for(old.arrays[id]));
      }
    }
  }

 private:
  static Array dual_for(const Array& array) {
    return array_like(array, array.space, computing_type(array.type), array.name);
  }

  Value tangent(Value value) {
    return activity_.is_active(value) ? tangent_[value] : b.constant(computing_type(old.type_of(value)), 0);
  }

  void differentiate_pure(Value value) {
    Values operands = mapped(old.operands(value));
    if (old[value].op == Op::Shuffle) {
      operands[0] = tangent(old.operand(value, 0));
      tangent_[value] = b.emit(Op::Shuffle, b.type_of(operands[0]), operands);
      return;
    }
    const Application node{old[value].op, operands, mapped(value)};
    if (node.op == Op::Select) {
      tangent_[value] = b.select(operands[0], tangent(old.operand(value, 1)), tangent(old.operand(value, 2)));
      return;
    }
    if (node.op == Op::Twin) check_determined(b, operands[1], tangent(old.operand(value, 0)));
    Value sum = kNoValue;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!activity_.is_active(old.operand(value, i)) || !has_derivative(node.op, i)) continue;
      const Value term = times_derivative(b, node, i, tangent(old.operand(value, i)), false);
      sum = sum == kNoValue ? term : b.binary(Op::Add, sum, term);
    }
    tangent_[value] = b.cast(sum, computing_type(old.type_of(value)));
  }

  void differentiate_access(Value value) {
    const Node& node = old[value];
    const ArrayId dual = duals_.at(node.imm);
    const Values indices = mapped(old.indices(value));
    if (is_write(node.op)) {
      b.update(node.op, dual, indices, b.cast(tangent(old.stored_value(value)), b.function().arrays[dual].type));
    } else {
      tangent_[value] =
          b.cast(b.emit(node.op, b.function().arrays[dual].type, indices, dual), computing_type(node.type));
    }
  }

  // Tangents become further carried values and results.
  void rewrite_control(Value value) {
    const Control& control = old.control(value);
    const bool loops = is_loop(old[value].op);
    Values operands = mapped(old.operands(value));
    std::vector<size_t> positions;
    std::vector<Type> types;
    for (size_t i = 0; i < control.results.size(); ++i) {
      if (!activity_.is_active(control.results[i]) && !(loops && activity_.is_active(old.carried_params(value)[i])))
        continue;
      positions.push_back(i);
      if (loops) types.push_back(b.type_of(operands.emplace_back(tangent(old.initial_values(value)[i]))));
    }
    std::vector<Region> regions;
    for (const Region& region : control.regions) {
      const Values params = open_like(region, types);
      for (size_t i = 0; i < params.size(); ++i) tangent_[old.carried_params(value)[positions[i]]] = params[i];
      rewrite_nodes(region.nodes);
      Values yields = mapped(region.yields);
      for (const size_t i : positions) yields.push_back(tangent(region.yields[i + (loops ? 1 : 0)]));
      regions.push_back(b.close_region(std::move(yields)));
    }
    b.location = old[value].location;
    const Values results = old[value].op == Op::If
                               ? b.make_if(operands[0], std::move(regions[0]), std::move(regions[1]))
                               : b.make_control(old[value].op, operands, std::move(regions));
    map(control.results, results);
    for (size_t i = 0; i < positions.size(); ++i)
      tangent_[control.results[positions[i]]] = results[control.results.size() + i];
  }

  void rewrite(Value value) override {
    if (old.is_control(value)) return rewrite_control(value);
    copy(value);
    if (old[value].op == Op::Declare && activity_.is_active_array(old[value].imm)) {
      duals_[old[value].imm] = b.declare(dual_for(old.array_of(value)), b.depth());
    }
  }

  void rewrite_nodes(std::span<const Value> nodes) override {
    for (const auto run : runs_of(old, nodes)) {
      Rewriter::rewrite_nodes(run);
      for (const Value value : run) {
        if (!activity_.propagates(value) || old.is_control(value)) continue;
        is_access(old[value].op) ? differentiate_access(value) : differentiate_pure(value);
      }
    }
  }

  const Activity activity_;
  std::map<ArrayId, ArrayId> duals_;
  Values tangent_;
};

}  // namespace

Function forward(Function traced, const Options& options) {
  prepare(traced, options, Mode::Forward);
  Tangents(traced, options).run();
  std::vector<bool> needs_checks(traced.arrays.size());
  for (const auto& [array, dual] : options.derivatives) needs_checks[dual] = options.check_bounds;
  finish(traced, needs_checks);
  return traced;
}

}  // namespace qd::ad

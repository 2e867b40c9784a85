#include "quadrants/core/autodiff/twin_flow.h"

#include <bit>
#include <utility>

namespace qd::ad {

using namespace ir;

namespace {

constexpr uint32_t kAllColumns = (1U << 30) - 1;
// Beside its columns, what is known of a value that scales vectors.
constexpr uint32_t kScalesOne = 1U << 30;
constexpr uint32_t kIsDecomposed = 1U << 31;

}  // namespace

bool TwinFlow::is_mark(Value value) const {
  if (f_[value].op != Op::Twin) return false;
  const Value condition = f_.operand(value, 1);
  return f_[condition].op == Op::Attach && f_.constant(f_.operand(condition, 1));
}

bool TwinFlow::is_variable(Value access) const {
  if (!names_array(f_[access].op)) return false;
  return f_.array_of(access).space == Space::Local || f_.array_of(access).space == Space::Frame;
}

std::optional<Factor> TwinFlow::factor_of(Value write) const {
  const Flow& stored = flows_[f_.stored_value(write)];
  if (!options_.companions || !options_.derivatives.contains(f_[write].imm) || !stored.has_twin) return std::nullopt;
  const bool is_store = f_[write].op == Op::Store;
  if (stored.columns == 0 && (is_store || f_[write].combine == Combine::Add)) return Factor::Values;
  if (stored.is_odd && !stored.has_values && is_store) return Factor::Vectors;
  return std::nullopt;
}

Value TwinFlow::foreign_scaling(Value value) const {
  for (size_t side = 0; side < 2 && (f_[value].op == Op::Mul || f_[value].op == Op::Div); ++side) {
    const Flow& factor = flows_[f_.operand(value, 1 - side)];
    if (std::has_single_bit(flows_[f_.operand(value, side)].columns) && factor.columns == 0 && factor.is_foreign) {
      return f_.operand(value, side);
    }
  }
  return kNoValue;
}

void TwinFlow::find_reloads(const Region& region, Stores stores) {
  for (const Value value : region.nodes) {
    if (f_.is_control(value)) {
      for (const Region& inner : f_.control(value).regions) {
        f_.walk(inner, [&](Value each) {
          if (is_write(f_[each].op)) stores.erase(f_[each].imm);
        });
      }
      for (const Region& inner : f_.control(value).regions) find_reloads(inner, stores);
    }
    if (!is_access(f_[value].op) || is_variable(value)) continue;
    auto& known = stores[f_[value].imm];
    const Values indices(f_.indices(value).begin(), f_.indices(value).end());
    if (f_[value].op == Op::Store) {
      known[indices] = f_.stored_value(value);
    } else if (is_write(f_[value].op)) {
      known.erase(indices);
    } else if (known.contains(indices)) {
      reloads_[value] = known[indices];
    }
  }
}

// Visits each parameter or result of a control node with each value that it may take.
void TwinFlow::for_each_link(Value control, auto&& visit) const {
  const Values& results = f_.control(control).results;
  for (size_t i = 0; i < results.size(); ++i) {
    if (f_[control].op == Op::If) {
      for (const Region& arm : f_.control(control).regions) visit(results[i], arm.yields[i]);
      continue;
    }
    for (const Value to : {f_.carried_params(control)[i], results[i]}) {
      visit(to, f_.initial_values(control)[i]);
      visit(to, f_.region(control).yields[i + 1]);
    }
  }
}

void TwinFlow::include(Flow& to, const Flow& from) {
  const Flow both{to.has_twin || from.has_twin, to.has_values || from.has_values, to.is_odd || from.is_odd,
                  to.is_foreign || from.is_foreign, to.columns | from.columns};
  grew_ |= std::exchange(to, both) != both;
}

Flow TwinFlow::of_load(Value load) const {
  const bool values = companions_.contains({f_[load].imm, Factor::Values});
  const bool vectors = companions_.contains({f_[load].imm, Factor::Vectors});
  if (values || vectors) return {true, values, vectors, false, vectors ? kAllColumns : 0};
  const Flow& stored = flows_[reloaded(load)];
  if (reloaded(load) != kNoValue && stored.columns == 0) return stored;
  return {.is_foreign = foreign_loads_.contains(load)};
}

void TwinFlow::spread(Value value) {
  const Op op = f_[value].op;
  if (f_.is_control(value))
    return for_each_link(value, [&](Value to, Value from) { include(flows_[to], flows_[from]); });
  Flow found;
  for (const Value operand : f_.operands(value)) {
    const Flow& input = flows_[operand];
    found = {found.has_twin || input.has_twin, found.has_values || input.has_values,
             op == Op::Mul || op == Op::Div ? found.is_odd != input.is_odd : found.is_odd || input.is_odd,
             found.is_foreign || input.is_foreign, found.columns | input.columns};
  }
  if (is_variable(value)) {
    include(arrays_[f_[value].imm], found);
    flows_[value] = arrays_[f_[value].imm];
  } else if (is_write(op)) {
    if (const auto factor = factor_of(value)) grew_ |= companions_.emplace(f_[value].imm, *factor).second;
  } else if (op == Op::Load) {
    flows_[value] = of_load(value);
  } else if (is_mark(value)) {
    const auto column = static_cast<uint32_t>(f_.constant(f_.operand(f_.operand(value, 1), 1))->as_real());
    flows_[value] = {.has_twin = true, .is_odd = true, .columns = 1U << column % 30};
  } else if (op == Op::Twin) {
    flows_[value] = {.has_twin = true, .has_values = true};
  } else if (is_float(f_.type_of(value)) && info(op).effect == Effect::Pure && op != Op::Attach) {
    flows_[value] = found;
  }
}

void TwinFlow::spread_all() {
  do {
    grew_ = false;
    f_.walk(f_.body, [&](Value value) { spread(value); });
  } while (grew_);
}

// A material's parameter scales all vectors alike. A value from memory scales its own, or is one of several components.
void TwinFlow::find_foreign_loads() {
  std::vector<uint32_t> roles(f_.nodes.size());
  Values nodes;
  f_.walk(f_.body, [&](Value value) {
    nodes.push_back(value);
    if (f_[value].op == Op::Twin) roles[f_.operand(value, 0)] |= kIsDecomposed;
    for (size_t side = 0; side < 2 && (f_[value].op == Op::Mul || f_[value].op == Op::Div); ++side) {
      const Value factor = f_.operand(value, side);
      if (flows_[factor].columns == 0) roles[factor] |= flows_[f_.operand(value, 1 - side)].columns;
    }
  });
  for (uint32_t& role : roles) role |= std::has_single_bit(role & kAllColumns) ? kScalesOne : 0;
  const auto pass = [&](Value from, Value to) {
    const uint32_t both = roles[to] | (roles[from] & (f_[from].op == Op::Twin ? kIsDecomposed : ~0U));
    if (is_float(f_.type_of(to))) grew_ |= std::exchange(roles[to], both) != both;
  };
  do {
    grew_ = false;
    for (auto value = nodes.rbegin(); value != nodes.rend(); ++value) {
      if (f_.is_control(*value)) for_each_link(*value, pass);
      if (info(f_[*value].op).effect != Effect::Pure) continue;
      for (const Value operand : f_.operands(*value)) pass(*value, operand);
    }
  } while (grew_);
  for (const Value value : nodes) {
    if (f_[value].op != Op::Load || !options_.derivatives.contains(f_[value].imm)) continue;
    const bool is_one_of_several =
        std::has_single_bit(roles[value] & kAllColumns) || f_.array_of(value).element_rank > 0;
    if ((roles[value] & ~kAllColumns) == kScalesOne && is_one_of_several) foreign_loads_.insert(value);
  }
}

TwinFlow::TwinFlow(const Function& function, const Options& options)
    : f_(function),
      options_(options),
      flows_(f_.nodes.size()),
      arrays_(f_.arrays.size()),
      companions_(options.companions.value_or(std::set<Companion>{})) {
  find_reloads(f_.body, {});
  spread_all();
  find_foreign_loads();
  if (!foreign_loads_.empty()) spread_all();
}

}  // namespace qd::ad

// A region is reversed by computing again those of its values that are needed, and then walking it backwards. A control
// node inside it is therefore executed for its results, and once more when its own turn comes. Only loops store
// anything. Temporary arrays are put back as the walk passes their writes.
#include "quadrants/core/autodiff/adjoints.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/autodiff/checkpoints.h"
#include "quadrants/core/autodiff/derivatives.h"
#include "quadrants/core/autodiff/prepare.h"
#include "quadrants/core/autodiff/twins.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

// The loops of one stage together spend at most this many times the budget of one.
constexpr int64_t kLoopsAtFullBudget = 4;

class Reversal : public Rewriter {
 public:
  Reversal(Function& function, const Options& options, const FirstSweep& first)
      : Rewriter(function),
        options_(options),
        first_(first),
        activity_(old, options),
        uses_(old.count_uses()),
        gradients_(options.derivatives),
        adjoints_(old.nodes.size()) {}

  void replace_function() {
    needed_ = activity_.needed(kNoValue, first_.effects);
    for (ArrayId id = 0; id < old.arrays.size(); ++id) {
      if (old.arrays[id].space == Space::Frame) declare_gradient(id);
    }
    sweep(old.body);
    in_first_sweep_ = false;
    if (first_.at_end) first_.at_end(b);
    walk_back(old.body);
    old = b.finish();
  }

 private:
  // A term, or a sum of them. It is `masked` if all come through choices, which make them zero when not taken.
  struct Term {
    Value value = kNoValue;
    bool masked = true;
  };
  struct Adjoint {
    Term sum;                         // of the terms from the value's own region
    std::optional<ArrayId> variable;  // of those from further in
    size_t depth = 0;
  };
  using Copies = std::vector<std::pair<ArrayId, ArrayId>>;

  // Executes a node again, if it is needed.
  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (!needed_[value]) {
      for (const Value result : old.is_control(value) ? old.control(value).results : Values{value}) forget(result);
    } else if (leaves_early(value) && activity_.propagates(value)) {
      copy_and_count(value);
    } else {
      copy(value);
      if (op == Op::Load && in_first_sweep_ && first_.on_load && !is_temporary(old.array_of(value))) {
        first_.on_load(b, value, mapped(old.indices(value)), mapped(value));
      }
    }
  }

  void forget(Value value) {
    if (old.type_of(value) != Type::Void) map(value, b.undef(old.type_of(value)));
  }

  bool leaves_early(Value value) const {
    return old[value].op == Op::Loop || (old[value].op == Op::For && old.integer(old.region(value).yields[0]) != 1);
  }

  void copy_and_count(Value loop) {
    Values operands = mapped(old.operands(loop));
    operands.push_back(b.constant(Type::I32, 0));
    const Value count = open_like(old.region(loop), std::array{Type::I32})[0];
    if (old[loop].op == Op::Loop) {
      b.emit(Op::Check, Type::Void, std::array{b.binary_constant(Op::Ne, count, INT32_MAX)}, b.function().sites.size());
      b.function().sites.push_back(
          {SiteKind::Assertion, Message{}.add_text("a loop of 2**31 rounds cannot be reversed"), b.location});
    }
    Rewriter::rewrite_nodes(old.region(loop).nodes);
    Values yields = mapped(old.region(loop).yields);
    yields.push_back(b.binary_constant(Op::Add, count, 1));
    b.location = old[loop].location;
    const Values results = b.make_control(old[loop].op, operands, b.close_region(std::move(yields)));
    map(old.control(loop).results, results);
    counts_[loop] = results.back();
  }

  // The temporary arrays from outside `control` that its needed nodes write.
  std::set<ArrayId> changed_by(Value control) const {
    std::set<ArrayId> declared;
    std::set<ArrayId> changed;
    for (const Region& region : old.control(control).regions) {
      old.walk(region, [&](Value value) {
        if (old[value].op == Op::Declare) declared.insert(old[value].imm);
        if (is_undone(value) && !declared.contains(old[value].imm)) changed.insert(old[value].imm);
      });
    }
    return changed;
  }
  bool is_undone(Value value) const {
    return needed_[value] && is_write(old[value].op) && is_temporary(old.array_of(value));
  }

  void copy_array(ArrayId to, ArrayId from) {
    for_each_element(b, to, [&](const Values& indices) { b.store(to, indices, b.load(from, indices)); });
  }

  void declare_gradient(ArrayId id) {
    if (!activity_.is_active_array(id)) return;
    const Type type = computing_type(old.arrays[id].type);
    const ArrayId made =
        b.declare(array_like(old.arrays[id], Space::Local, type, old.arrays[id].name + ".grad"), b.depth());
    for_each_element(b, made, [&](const Values& indices) { b.store(made, indices, b.constant(type, 0)); });
    gradients_[id] = made;
  }

  void sweep(const Region& region) {
    const auto start = [&](Value value) { adjoints_[value] = {.depth = b.depth()}; };
    std::ranges::for_each(region.params, start);
    for (const Value value : region.nodes) {
      b.location = old[value].location;
      start(value);
      if (old[value].op == Op::Declare) declare_gradient(old[value].imm);
      if (is_undone(value)) overwritten_[value] = b.load(old[value].imm, mapped(old.indices(value)));
      if (old.is_control(value)) {
        std::ranges::for_each(old.control(value).results, start);
        Copies& copies = snapshots_[value] = {};
        for (const ArrayId id : changed_by(value)) {
          copies.emplace_back(id, b.declare(array_like(old.arrays[id], Space::Local, old.arrays[id].type), b.depth()));
          copy_array(copies.back().second, id);
        }
      }
      rewrite(value);
    }
  }

  void accumulate(Value value, Term term) {
    if (!activity_.is_active(value) || term.value == kNoValue) return;
    Adjoint& adjoint = adjoints_[value];
    const Type type = computing_type(old.type_of(value));
    const Value added = b.cast(term.value, type);
    if (adjoint.depth == b.depth()) {
      adjoint.sum = {adjoint.sum.value == kNoValue ? added : b.binary(Op::Add, adjoint.sum.value, added),
                     adjoint.sum.masked && term.masked};
      return;
    }
    if (!adjoint.variable)
      adjoint.variable = b.declare_scalar(type, adjoint.depth, b.constant(Number::real(type, -0.0)));
    b.update(Op::Atomic, *adjoint.variable, {}, added);
  }

  Term total(Value value) {
    Adjoint& adjoint = adjoints_[value];
    if (const auto variable = std::exchange(adjoint.variable, {})) accumulate(value, {b.load(*variable)});
    return adjoint.sum;
  }

  void reverse_pure(Value value) {
    const Term g = total(value);
    const Values operands = mapped(old.operands(value));
    const Application node{old[value].op, operands, mapped(value)};
    if (node.op == Op::Twin && g.value != kNoValue) check_determined(b, operands[1], g.value);
    if (node.op == Op::Mul && old.operand(value, 0) == old.operand(value, 1) && g.value != kNoValue) {
      // The squares in a norm then share all but one product.
      const Value twice = b.binary(Op::Add, g.value, g.value);
      return accumulate(old.operand(value, 0), {times_derivative(b, node, 0, twice, g.masked), g.masked});
    }
    const bool masks = g.masked || node.op == Op::Select || (node.op >= Op::Min && node.op <= Op::Maximum);
    for (size_t i = 0; i < operands.size() && g.value != kNoValue; ++i) {
      if (!activity_.is_active(old.operand(value, i)) || !has_derivative(node.op, i)) continue;
      accumulate(old.operand(value, i), {times_derivative(b, node, i, g.value, g.masked), masks});
    }
  }

  // Of iterations that store to one element, only one may take its gradient.
  bool may_collide(Value store) const {
    const Array& array = old.array_of(store);
    if (!usage_ || array.space == Space::Local) return false;
    return array.space == Space::Frame || usage_->by_class.at(array.alias_class) != Usage::Owned;
  }

  // All operands come first and all uses last, so that the accesses stand together.
  void reverse_accesses(std::span<const Value> run) {
    const Op op = old[run[0]].op;
    const ArrayId gradient = gradients_.at(old[run[0]].imm);
    const Type type = b.function().arrays[gradient].type;
    const Value zero = b.constant(type, 0);
    const bool exchanges = op == Op::Store && may_collide(run[0]);
    std::vector<std::pair<Value, Value>> moved;
    for (const Value access : run) {
      if (!activity_.propagates(access)) continue;
      const Value g = is_write(op) ? zero : total(access).value;
      if (g != kNoValue) moved.emplace_back(access, b.cast(g, type));
    }
    for (auto& [access, g] : moved) {
      const Values indices = mapped(old.indices(access));
      g = is_write(op) && !exchanges
              ? b.load(gradient, indices)
              : b.update(Op::Atomic, gradient, indices, g, exchanges ? Combine::Replace : Combine::Add);
    }
    if (!is_write(op)) return;
    for (const auto& [access, g] : moved) {
      if (op == Op::Store && !exchanges) b.store(gradient, mapped(old.indices(access)), zero);
    }
    for (const auto& [access, g] : moved) accumulate(old.stored_value(access), {g, false});
  }

  void walk_back(const Region& region) {
    const auto runs = runs_of(old, region.nodes);
    for (const auto run : std::views::reverse(runs)) {
      const Value value = run[0];
      b.location = old[value].location;
      for (const Value write : run) {
        if (is_undone(write)) b.store(old[write].imm, mapped(old.indices(write)), overwritten_.at(write));
      }
      if (old.is_control(value)) {
        for (const auto& [array, snapshot] : snapshots_.at(value)) copy_array(array, snapshot);
      }
      if (std::ranges::none_of(run, [&](Value each) { return activity_.propagates(each); })) continue;
      if (old.is_control(value)) {
        reverse_control(value);
      } else if (is_access(old[value].op)) {
        reverse_accesses(run);
      } else {
        reverse_pure(value);
      }
    }
  }

  // `seeds` are the adjoints of its last yields.
  void reverse_region(const Region& region, std::span<const Term> seeds) {
    sweep(region);
    for (size_t i = 0; i < seeds.size(); ++i) accumulate(std::span(region.yields).last(seeds.size())[i], seeds[i]);
    walk_back(region);
  }

  void reverse_control(Value value) {
    std::vector<Term> seeds;
    for (const Value result : old.control(value).results) seeds.push_back(total(result));
    if (b.depth() == 0) share_budget(value);
    Activity::Set outer = std::exchange(needed_, activity_.needed(value));
    if (is_loop(old[value].op)) {
      reverse_loop(value, seeds);
    } else {
      if (old[value].op == Op::Parallel) usage_ = memory_usage(old, value, uses_);
      std::vector<Region> regions;
      for (const Region& region : old.control(value).regions) {
        open_like(region);
        reverse_region(region, seeds);
        regions.push_back(b.close_region());
      }
      b.location = old[value].location;
      if (old[value].op == Op::If) {
        b.make_if(mapped(old.operand(value, 0)), std::move(regions[0]), std::move(regions[1]));
      } else {
        b.make_control(Op::Parallel, mapped(old.operands(value)), std::move(regions));
        usage_.reset();
      }
    }
    needed_ = std::move(outer);
  }

  void share_budget(Value stage) {
    int64_t loops = 0;
    for (const Region& region : old.control(stage).regions) {
      old.walk(region, [&](Value value) { loops += is_loop(old[value].op) && activity_.propagates(value); });
    }
    budget_ = options_.tape_bytes * kLoopsAtFullBudget / std::max(loops, kLoopsAtFullBudget);
  }

  Value variable_for(Value initial, std::optional<ArrayId>& variable) {
    variable = b.declare_scalar(b.type_of(initial), b.depth());
    b.store(*variable, {}, initial);
    return *variable;
  }

  void reverse_loop(Value loop, std::vector<Term> seeds) {
    const Region& body = old.region(loop);
    const auto params = old.carried_params(loop);
    const bool counts = old[loop].op == Op::For;
    const Value zero = b.constant(Type::I32, 0);
    const Value begin = counts ? mapped(old.operand(loop, 0)) : zero;
    const Value end = leaves_early(loop) ? b.binary(Op::Add, begin, counts_.at(loop)) : mapped(old.operand(loop, 1));

    // The adjoint of a sum is the same in every round. The others are carried.
    const std::set<ArrayId> changed = changed_by(loop);
    Rounds rounds{.most = old.trip_count(loop), .state = {changed.begin(), changed.end()}};
    std::vector<std::optional<ArrayId>> values(params.size());
    std::vector<std::optional<ArrayId>> adjoints(params.size());
    bool is_ordered = false;
    for (size_t i = 0; i < params.size(); ++i) {
      if (needed_[params[i]]) rounds.state.push_back(variable_for(mapped(old.initial_values(loop)[i]), values[i]));
      if (!activity_.is_active(params[i]) && seeds[i].value == kNoValue) continue;
      if (accumulation_of(old, loop, i) == Combine::Add) continue;
      const Type type = computing_type(old.type_of(params[i]));
      variable_for(seeds[i].value == kNoValue ? b.constant(type, 0) : seeds[i].value, adjoints[i]);
      is_ordered = true;
    }
    old.walk(body, [&](Value value) { is_ordered |= is_write(old[value].op) && activity_.propagates(value); });

    const auto enter = [&](Value counter) {
      if (counts) map(body.params[0], counter);
      for (size_t i = 0; i < params.size(); ++i) values[i] ? map(params[i], b.load(*values[i])) : forget(params[i]);
    };
    const auto load_seeds = [&] {
      for (size_t i = 0; i < params.size(); ++i) {
        if (adjoints[i]) seeds[i] = {b.load(*adjoints[i])};
      }
    };
    const auto reverse_round = [&](Value counter) {
      enter(counter);
      load_seeds();
      reverse_region(body, seeds);
      for (size_t i = 0; i < params.size(); ++i) {
        if (!adjoints[i]) continue;
        const Value g = total(params[i]).value;
        b.store(*adjoints[i], {}, g == kNoValue ? b.constant(b.type_of(seeds[i].value), 0) : g);
      }
    };
    if (rounds.state.empty()) {
      emit_for(b, begin, end, [&](Value counter) {
        const Value last = b.binary_constant(Op::Sub, b.binary(Op::Add, begin, end), 1);
        reverse_round(is_ordered ? b.binary(Op::Sub, last, counter) : counter);
      });
    } else {
      rounds.count = b.binary(Op::Sub, b.binary(Op::Max, begin, end), begin);
      rounds.reverse = [&](Value round) { reverse_round(b.binary(Op::Add, round, begin)); };
      rounds.advance = [&](Value round) {
        enter(b.binary(Op::Add, round, begin));
        Rewriter::rewrite_nodes(body.nodes);
        for (size_t i = 0; i < params.size(); ++i) {
          if (values[i]) b.store(*values[i], {}, mapped(body.yields[i + 1]));
        }
      };
      run_backwards(b, rounds, budget_);
    }
    load_seeds();
    for (size_t i = 0; i < params.size(); ++i) accumulate(old.initial_values(loop)[i], seeds[i]);
  }

  const Options& options_;
  const FirstSweep& first_;
  const Activity activity_;
  std::vector<uint32_t> uses_;
  std::map<ArrayId, ArrayId> gradients_;
  std::vector<Adjoint> adjoints_;
  Activity::Set needed_;                // inside the control node that is being reversed
  std::map<Value, Value> counts_;       // of the rounds of loops that may leave early
  std::map<Value, Value> overwritten_;  // by a write to a temporary array
  std::map<Value, Copies> snapshots_;   // of the temporary arrays that a control node changes
  std::optional<MemoryUsage> usage_;    // of the parallel loop that is being reversed
  int64_t budget_ = 0;
  bool in_first_sweep_ = true;
};

}  // namespace

Value first_unrepeatable(const Function& f, const Activity::Set& set) {
  const std::vector<uint32_t> uses = f.count_uses();
  for (Value value = 1; value < f.nodes.size(); ++value) {
    if (!set[value]) continue;
    const Op op = f[value].op;
    const bool observes =
        is_access(op) && op != Op::Load && uses[value] != 0 && f.array_of(value).space != Space::Local;
    const bool in_blocks = op == Op::Parallel && first_block_operation(f, f.region(value)) != kNoValue;
    if (op == Op::Random || op == Op::Clock || observes) return value;
    if (in_blocks) return first_block_operation(f, f.region(value));
  }
  return kNoValue;
}

std::vector<bool> arrays_to_check(const Function& function, const Options& options, size_t traced_arrays) {
  std::vector<bool> checked(function.arrays.size());
  for (ArrayId id = 0; id < checked.size(); ++id) {
    checked[id] = options.check_bounds && (id < traced_arrays || !function.arrays[id].name.empty());
  }
  return checked;
}

void make_adjoint(Function& function, const Options& options, const FirstSweep& first) {
  const size_t traced_arrays = function.arrays.size();
  Reversal(function, options, first).replace_function();
  function.name += "_grad";
  function.results.clear();
  function.warnings.clear();
  finish(function, arrays_to_check(function, options, traced_arrays));
}

}  // namespace qd::ad

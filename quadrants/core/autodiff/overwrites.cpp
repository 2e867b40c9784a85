#include "quadrants/core/autodiff/overwrites.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

// These keep the work linear. A load is compared with the writes that are nearest to it.
constexpr ptrdiff_t kMaxWrites = 256;
constexpr int kMaxChecks = 8;
constexpr int kMaxIndexDepth = 6;

class Accesses {
 public:
  Accesses(const Function& f, const Activity::Set& needed) {
    f.walk(f.body, [&](Value value) {
      if (!is_access(f[value].op) || is_temporary(f.array_of(value))) return;
      if (is_write(f[value].op)) writes[f[value].imm].push_back(value);
      if (f[value].op == Op::Load && needed[value]) loads.push_back(value);
    });
  }

  std::span<const Value> writes_near(ArrayId array, Value load) const {
    const auto found = writes.find(array);
    if (found == writes.end()) return {};
    const Values& all = found->second;
    const auto next = std::ranges::upper_bound(all, load);
    return {next - std::min(kMaxWrites, next - all.begin()), next + std::min(kMaxWrites, all.end() - next)};
  }

  Values loads;
  std::map<ArrayId, Values> writes;
};

bool hits_evidently(const Function& f, Value load, Value write) {
  return load < write && std::ranges::equal(f.indices(load), f.indices(write));
}

class OverwriteChecks : public Rewriter {
 public:
  OverwriteChecks(Function& function, const Options& options)
      : Rewriter(function), activity_(old, options), needed_(activity_.needed()), accesses_(old, needed_) {}

 private:
  // The values that counters have when the write runs.
  using Solution = std::map<Value, Value>;

  const Region& region_of(Value value) const {
    const Value owner = activity_.parent(value);
    if (owner == kNoValue) return old.body;
    const Region& first = old.region(owner);
    const bool is_second = old[owner].op == Op::If && (first.nodes.empty() || value > last_value(first));
    return is_second ? old.region(owner, 1) : first;
  }
  Value last_value(const Region& region) const {
    const Value last = region.nodes.back();
    return old.is_control(last) && !old.control(last).results.empty() ? old.control(last).results.back() : last;
  }
  bool dominates(Value earlier, Value later) const {
    return earlier < later && later <= last_value(region_of(earlier));
  }
  bool runs_fully(Value loop) const {
    return old[loop].op == Op::Parallel || (old[loop].op == Op::For && old.integer(old.region(loop).yields[0]) == 1);
  }

  // Computes at `load` what `value` will be at the write, in a later round of `loop` if that is given.
  Value foresee(Value value, Value load, Value loop, const Solution& solution, int depth = 0) {
    if (const auto found = solution.find(value); found != solution.end()) return found->second;
    const Effect effect = info(old[value].op).effect;
    if (effect == Effect::Leaf) return mapped(value);
    if (dominates(value, load) && !(loop != kNoValue && activity_.contains(loop, value))) return mapped(value);
    if (effect != Effect::Pure || depth == kMaxIndexDepth) return kNoValue;
    Values operands;
    for (const Value operand : old.operands(value)) {
      if (operands.emplace_back(foresee(operand, load, loop, solution, depth + 1)) == kNoValue) return kNoValue;
    }
    return b.emit(old[value].op, old[value].type, operands);
  }

  // Whether the write, run for all values of `counters`, hits what the load read; or kNoValue if it cannot be told.
  Value hits(Value load, Value write, const Values& counters, Value loop) {
    Solution solution;
    for (size_t axis = 0; axis < old.array_of(load).rank(); ++axis) {
      const Displacement read = displacement_of(old, old.operand(load, axis));
      const Displacement written = displacement_of(old, old.operand(write, axis));
      const bool is_free = std::ranges::count(counters, written.base) != 0;
      const bool lags = is_free && old.owner(written.base) == loop && read.offset <= written.offset;
      if (read.base == written.base && (lags || (!is_free && read.offset != written.offset))) return kNoValue;
      if (is_free)
        solution.emplace(written.base, b.binary_constant(Op::Sub, mapped(old.operand(load, axis)), written.offset));
    }
    Value result = b.boolean(true);
    const auto require = [&](Op op, Value x, Value y) {
      const bool is_known = result != kNoValue && x != kNoValue && y != kNoValue;
      result = is_known ? b.binary(Op::And, result, b.binary(op, x, y)) : kNoValue;
    };
    for (const Value counter : counters) {
      const auto bounds = old.counter_bounds(counter);
      const Value begin = old.owner(counter) == loop ? b.binary_constant(Op::Add, mapped(counter), 1)
                                                     : foresee(bounds[0], load, loop, solution);
      const Value at = solution.contains(counter) ? solution[counter] : begin;
      require(Op::Le, begin, at);
      require(Op::Lt, at, foresee(bounds[1], load, loop, solution));
    }
    for (size_t axis = 0; axis < old.array_of(load).rank(); ++axis) {
      require(Op::Eq, mapped(old.operand(load, axis)), foresee(old.operand(write, axis), load, loop, solution));
    }
    return result;
  }

  std::string complaint(Value load, Value write) const {
    return fmt::format(
        "the gradient needs the value of '{}' that is read here, but line {} overwrites it; write to another array, or "
        "use qd.ad.Tape, which saves it",
        old.array_of(load).name, b.function().locations[old[write].location].line);
  }

  // Goes outwards from the write, for as long as it is sure to run. Returns the number of checks.
  int check(Value load, Value write) {
    int checks = 0;
    const auto forbid = [&](Value hit) {
      if (hit == kNoValue || b.function().integer(hit) == 0) return;
      b.emit(Op::Check, Type::Void, std::array{b.unary(Op::Not, hit)}, b.function().sites.size());
      b.function().sites.push_back({SiteKind::Assertion, Message{}.add_text(complaint(load, write)), b.location});
      ++checks;
    };
    Values counters;
    const auto leave = [&](Value loop) { std::ranges::copy(old.counters(loop), std::back_inserter(counters)); };
    Value inner = write;
    Value outer = activity_.parent(write);
    for (; outer != kNoValue && !activity_.contains(outer, load); outer = activity_.parent(inner = outer)) {
      if (!runs_fully(outer)) return 0;
      leave(outer);
    }
    Value beside = load;
    while (activity_.parent(beside) != outer) beside = activity_.parent(beside);
    if (dominates(beside, inner)) forbid(hits(load, write, counters, kNoValue));
    for (; outer != kNoValue && old[outer].op == Op::For && runs_fully(outer); outer = activity_.parent(outer)) {
      leave(outer);
      forbid(hits(load, write, counters, outer));
    }
    return checks;
  }

  void rewrite(Value value) override {
    copy(value);
    if (!std::ranges::binary_search(accesses_.loads, value)) return;
    int checks = 0;
    for (const Value write : accesses_.writes_near(old[value].imm, value)) {
      if (hits_evidently(old, value, write) && dominates(value, write)) {
        refuse(b.function(), old[value], CompileError::Kind::Other, complaint(value, write));
      }
      if (checks < kMaxChecks) checks += check(value, write);
    }
  }

  const Activity activity_;
  const Activity::Set needed_;
  const Accesses accesses_;
};

// Whether an index is the same for a whole launch, or is counted from such a value, and differs between launches.
bool is_chosen_by_launch(const Function& f, Value index, int depth = 0) {
  if (depth > kMaxIndexDepth) return false;
  const auto is_chosen = [&](Value value) { return is_chosen_by_launch(f, value, depth + 1); };
  const auto is_fixed = [&](Value value) { return info(f[value].op).effect == Effect::Leaf || is_chosen(value); };
  const auto operands = f.operands(index);
  switch (f[index].op) {
    case Op::Arg:
      return true;
    case Op::Param:
      return !f.counter_bounds(index).empty() && is_chosen(f.counter_bounds(index)[0]);
    case Op::Load:
      return std::ranges::all_of(operands, is_fixed);
    case Op::Mul:
      return std::ranges::all_of(operands, is_fixed) && std::ranges::any_of(operands, is_chosen);
    case Op::Add:
    case Op::Sub:
      return std::ranges::any_of(operands, is_chosen);
    default:
      return false;
  }
}

}  // namespace

void guard_against_overwrites(Function& function, const Options& options) { OverwriteChecks(function, options).run(); }

std::map<ArrayId, ArrayUse> array_uses(const Function& f, const Activity& activity, const Activity::Set& needed) {
  const Accesses accesses(f, needed);
  std::map<ArrayId, ArrayUse> uses;
  const auto stage_of = [&](Value value) {
    while (activity.parent(value) != kNoValue) value = activity.parent(value);
    return value;
  };
  f.walk(f.body, [&](Value value) {
    if (!is_access(f[value].op) || is_temporary(f.array_of(value))) return;
    const Value stage = stage_of(value);
    const auto counters = f[stage].op == Op::Parallel ? f.counters(stage) : std::span<const Value>{};
    uses[f[value].imm].elementwise &= std::ranges::mismatch(counters, f.indices(value)).in1 == counters.end();
  });
  for (const auto& [array, writes] : accesses.writes) {
    uses[array].written = true;
    uses[array].moves_on = std::ranges::all_of(writes, [&](Value write) {
      const auto outer = f.indices(write).first(f.array_of(write).rank() - f.array_of(write).element_rank);
      return std::ranges::any_of(outer, [&](Value index) { return is_chosen_by_launch(f, index); });
    });
  }
  for (const Value load : accesses.loads) {
    ArrayUse& use = uses[f[load].imm];
    use.needed = true;
    if (!use.written) continue;
    const bool in_place = std::ranges::any_of(accesses.writes_near(f[load].imm, load),
                                              [&](Value write) { return hits_evidently(f, load, write); });
    use.read_first |= in_place || (!use.moves_on && stage_of(load) < accesses.writes.at(f[load].imm).front());
  }
  return uses;
}

}  // namespace qd::ad

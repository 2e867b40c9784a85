#include <algorithm>
#include <map>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// More would only be spilled.
constexpr size_t kMaxSums = 16;

// The loop may never reach the update, whose checks stay where they are. So the one after the loop happens only if the
// index is in range.
class ScatterSumming : public Rewriter {
 public:
  using Rewriter::Rewriter;
  bool changed() const { return !variable_of_.empty(); }

 private:
  // One update for each element.
  Values choose(Value loop) {
    Values chosen;
    old.walk(old.region(loop), [&](Value value) {
      if (old[value].op != Op::Scatter || variable_of_.contains(value)) return;
      const Type type = old.array_of(value).type;
      const auto indices = old.indices(value);
      if (is_narrow_float(type) || !std::ranges::all_of(indices, [&](Value i) { return old.is_invariant(i, loop); }))
        return;
      const auto same = std::ranges::find_if(chosen, [&](Value other) {
        return old[other].imm == old[value].imm && std::ranges::equal(old.indices(other), indices);
      });
      if (same != chosen.end()) {
        variable_of_[value] = variable_of_.at(*same);
      } else if (chosen.size() < kMaxSums) {
        variable_of_[chosen.emplace_back(value)] =
            b.declare_scalar(type, b.depth(), b.constant(identity_of(old[value].combine, type)));
      }
    });
    return chosen;
  }

  Value is_in_range(Value access) {
    Value valid = b.boolean(true);
    for (size_t axis = 0; axis < old.array_of(access).rank(); ++axis) {
      valid = b.binary(Op::And, valid, b.in_range(mapped(old.operand(access, axis)), b.extent(old[access].imm, axis)));
    }
    return valid;
  }

  void rewrite(Value value) override {
    if (const auto variable = variable_of_.find(value); variable != variable_of_.end()) {
      b.update(Op::Atomic, variable->second, {}, mapped(old.stored_value(value)), old[value].combine);
      return;
    }
    const Values chosen = old[value].op == Op::For ? choose(value) : Values{};
    copy(value);
    // The components of a vector share one branch, so that they stay one wide access.
    for (auto next = chosen.begin(); next != chosen.end();) {
      const Value valid = is_in_range(*next);
      const auto end = std::find_if(next + 1, chosen.end(), [&](Value other) { return is_in_range(other) != valid; });
      b.open_region();
      for (; next != end; ++next) {
        b.update(Op::Scatter, old[*next].imm, mapped(old.indices(*next)), b.load(variable_of_.at(*next)),
                 old[*next].combine);
      }
      b.make_if(valid, b.close_region());
    }
  }

  std::map<Value, ArrayId> variable_of_;
};

}  // namespace

void sum_scatters(Function& function) {
  if (std::ranges::count(function.nodes, Op::Scatter, &Node::op) == 0) return;
  ScatterSumming summing(function);
  summing.run();
  if (summing.changed()) promote_locals(function);
}

}  // namespace qd::ir

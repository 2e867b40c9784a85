#include "quadrants/core/analysis/dependence.h"

#include <algorithm>
#include <utility>

#include "quadrants/core/analysis/affine.h"

namespace qd::ir {
namespace {

// An index as `scale * param + invariant + offset`.
struct AffineIndex {
  int64_t scale = 1;
  Value invariant = kNoValue;
  int64_t offset = 0;
};

class UsageAnalysis {
 public:
  UsageAnalysis(const Function& function, Value parallel, std::span<const uint32_t> uses)
      : f_(function), loop_(parallel), uses_(uses) {}

  Usage classify(const Values& accesses) const {
    const auto all = [&](auto&& holds) { return std::ranges::all_of(accesses, holds); };
    const Value first = accesses.front();
    if (all([&](Value v) { return !is_write(f_[v].op); })) return Usage::ReadOnly;
    if (f_.array_of(first).shifted_alias) return Usage::Overlapped;
    if (std::ranges::all_of(f_.region(loop_).params, [&](Value param) { return separates(param, accesses); })) {
      return Usage::Owned;
    }
    if (!all([&](Value v) { return is_combining(f_[v].op) && f_[v].combine != Combine::Replace && uses_[v] == 0; })) {
      return Usage::Contended;
    }
    if (all([&](Value v) { return has_fixed_location(v); }) && updates_commute(accesses)) return Usage::Reduced;
    const bool alike = all([&](Value v) { return f_[v].combine == f_[first].combine && f_[v].imm == f_[first].imm; });
    return alike ? Usage::Scattered : Usage::Contended;
  }

 private:
  bool has_fixed_location(Value access) const {
    return std::ranges::all_of(f_.indices(access), [&](Value index) { return f_.is_invariant(index, loop_); });
  }

  bool updates_commute(const Values& accesses) const {
    return std::ranges::all_of(accesses, [&](Value a) {
      return std::ranges::all_of(accesses, [&](Value b) {
        return f_[a].combine == f_[b].combine || are_distinct(f_, f_.indices(a), f_.indices(b));
      });
    });
  }

  std::optional<AffineIndex> affine_in(Value param, Value index) const {
    AffineIndex form;
    bool scaled = false;
    while (index != param) {
      const Op op = f_[index].op;
      if (op != Op::Add && op != Op::Mul) return std::nullopt;
      Value rest = f_.operand(index, 0);
      Value term = f_.operand(index, 1);
      if (f_.is_invariant(rest, loop_)) std::swap(rest, term);
      if (const auto constant = f_.integer(term)) {
        if (op == Op::Mul && std::exchange(scaled, true)) return std::nullopt;
        if (op == Op::Mul) form.scale = *constant;
        if (op == Op::Add) form.offset += form.scale * *constant;
      } else if (op == Op::Add && !scaled && form.invariant == kNoValue && f_.is_invariant(term, loop_)) {
        form.invariant = term;
      } else {
        return std::nullopt;
      }
      index = rest;
    }
    return form;
  }

  bool separates_on_axis(Value param, size_t axis, const Values& accesses) const {
    const auto first = affine_in(param, f_.indices(accesses.front())[axis]);
    if (!first) return false;
    int64_t lowest = first->offset;
    int64_t highest = first->offset;
    for (const Value access : accesses) {
      const auto form = affine_in(param, f_.indices(access)[axis]);
      if (!form || form->scale != first->scale || form->invariant != first->invariant) return false;
      lowest = std::min(lowest, form->offset);
      highest = std::max(highest, form->offset);
    }
    return highest - lowest < std::abs(first->scale);
  }

  // Whether iterations that differ in `param` touch different elements.
  bool separates(Value param, const Values& accesses) const {
    for (size_t axis = 0; axis < f_.array_of(accesses.front()).rank(); ++axis) {
      if (separates_on_axis(param, axis, accesses)) return true;
    }
    return false;
  }

  const Function& f_;
  Value loop_;
  std::span<const uint32_t> uses_;
};

}  // namespace

std::map<ArrayId, Usage> memory_usage(const Function& function, Value parallel, std::span<const uint32_t> uses) {
  std::map<ArrayId, Values> accesses;
  function.walk(function.region(parallel), [&](Value value) {
    if (is_access(function[value].op) && function.array_of(value).space != Space::Local) {
      accesses[function.array_of(value).alias_class].push_back(value);
    }
  });
  const UsageAnalysis analysis(function, parallel, uses);
  std::map<ArrayId, Usage> usage;
  for (const auto& [alias_class, of_class] : accesses) usage[alias_class] = analysis.classify(of_class);
  return usage;
}

bool synchronises(const Function& function, Value value, std::span<const uint32_t> uses) {
  const Op op = function[value].op;
  return op == Op::VolatileLoad || op == Op::CompareSwap || (op == Op::Atomic && uses[value] != 0);
}

bool iterations_may_wait(const Function& function, Value parallel, std::span<const uint32_t> uses) {
  bool waits = false;
  function.walk(function.region(parallel), [&](Value loop) {
    if (function[loop].op != Op::Loop || waits) return;
    function.walk(function.region(loop), [&](Value value) { waits |= synchronises(function, value, uses); });
  });
  return waits;
}

}  // namespace qd::ir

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
  UsageAnalysis(const Function& function, Value loop, std::span<const uint32_t> uses)
      : f_(function), loop_(loop), uses_(uses) {}

  MemoryUsage run(Value row_counter) {
    std::map<ArrayId, Values> by_class;
    f_.walk(f_.region(loop_), [&](Value value) {
      synchronised_ |= synchronises(f_, value, uses_);
      if (!is_access(f_[value].op) || f_.array_of(value).space == Space::Local) return;
      by_class[f_.array_of(value).alias_class].push_back(value);
    });
    find_steady_stores(f_.region(loop_));
    for (auto& [alias_class, accesses] : by_class) {
      const Array& array = f_.array_of(accesses.front());
      if (array.space != Space::Shared && !array.shifted_alias && separates(row_counter, accesses))
        result_.owned_in_row.insert(alias_class);
      for (const Value access : accesses) {
        if (is_reduction(access, accesses)) result_.reductions.insert(access);
      }
      std::erase_if(accesses, [&](Value access) { return result_.reductions.contains(access); });
      result_.by_class[alias_class] = classify_by_slice(accesses);
    }
    return std::move(result_);
  }

 private:
  // Accesses at different offsets from one invariant index, as in x[t, j] and x[t + 1, i], never meet.
  std::map<int64_t, Values> slices_of(const Values& accesses) const {
    std::map<int64_t, Values> slices;
    const Array& array = f_.array_of(accesses.front());
    for (size_t axis = 0; !array.shifted_alias && axis + array.element_rank < array.rank() && slices.size() < 2;
         ++axis) {
      const auto place = [&](Value access) { return displacement_of(f_, f_.indices(access)[axis]); };
      const Value base = place(accesses.front()).base;
      slices.clear();
      if (base == kNoValue || !f_.is_invariant(base, loop_)) continue;
      if (!std::ranges::all_of(accesses, [&](Value access) { return place(access).base == base; })) continue;
      for (const Value access : accesses) slices[place(access).offset].push_back(access);
    }
    return slices;
  }

  Usage classify_by_slice(const Values& accesses) {
    const Usage whole = classify(accesses);
    const auto slices = whole == Usage::Contended ? slices_of(accesses) : std::map<int64_t, Values>{};
    if (slices.size() < 2) return whole;
    Usage rest = Usage::ReadOnly;
    Values scatters;
    for (const auto& [offset, slice] : slices) {
      const Usage usage = classify(slice);
      if (usage == Usage::Scattered) scatters.insert(scatters.end(), slice.begin(), slice.end());
      if (usage != Usage::Scattered) rest = std::max(rest, usage);
    }
    const auto is_alike = [&](Value v) {
      return only_combines(v, f_[scatters[0]].combine) && f_[v].imm == f_[scatters[0]].imm;
    };
    if (rest > Usage::Owned || !std::ranges::all_of(scatters, is_alike)) return whole;
    result_.scatters.insert(scatters.begin(), scatters.end());
    return rest == Usage::ReadOnly ? Usage::Scattered : rest;
  }

  Usage classify(const Values& accesses) {
    if (accesses.empty()) return Usage::Reduced;
    const auto all = [&](auto&& holds) { return std::ranges::all_of(accesses, holds); };
    const Value first = accesses.front();
    if (all([&](Value v) { return !is_write(f_[v].op); })) return Usage::ReadOnly;
    if (f_.array_of(first).space == Space::Shared) return Usage::Contended;
    if (f_.array_of(first).shifted_alias) return Usage::Ordered;
    if (std::ranges::all_of(f_.counters(loop_), [&](Value param) { return separates(param, accesses); }))
      return Usage::Owned;
    if (all([&](Value v) { return only_combines(v, f_[first].combine) && f_[v].imm == f_[first].imm; }))
      return Usage::Scattered;
    for (const Value store : accesses) {
      if (synchronised_ || f_[store].op != Op::Store) continue;
      const auto load =
          std::ranges::find_if(accesses, [&](Value v) { return f_[v].op == Op::Load && conflicts(v, store); });
      if (load == accesses.end()) continue;
      result_.conflicts.push_back(*load);
      return Usage::Ordered;
    }
    return Usage::Contended;
  }

  bool only_combines(Value access, Combine how) const {
    return is_combining(f_[access].op) && f_[access].combine == how && how != Combine::Replace && uses_[access] == 0 &&
           !f_.is_scaling(access);
  }

  bool has_fixed_location(Value access) const {
    return std::ranges::all_of(f_.indices(access), [&](Value index) { return f_.is_invariant(index, loop_); });
  }

  bool is_reduction(Value update, const Values& accesses) const {
    const auto reduces = [&](Value access) {
      return only_combines(access, f_[update].combine) && has_fixed_location(access);
    };
    const Array& array = f_.array_of(update);
    return reduces(update) && !array.shifted_alias && array.space != Space::Shared &&
           std::ranges::all_of(accesses, [&](Value other) {
             return reduces(other) || are_distinct(f_, f_.indices(update), f_.indices(other));
           });
  }

  bool is_near_counter(Value index) const {
    return std::ranges::count(f_.counters(loop_), displacement_of(f_, index).base) != 0;
  }

  // Collects the stores that run in every iteration but those at an edge. Any other condition may be a colouring that
  // keeps neighbours apart.
  void find_steady_stores(const Region& region) {
    for (const Value value : region.nodes) {
      if (f_[value].op == Op::Store) steady_stores_.insert(value);
      if (f_[value].op != Op::If) continue;
      const Value condition = f_.operand(value, 0);
      if (f_[condition].op != Op::Lt && f_[condition].op != Op::Le) continue;
      const auto is_plain = [&](Value side) { return is_near_counter(side) || f_.is_invariant(side, loop_); };
      if (std::ranges::all_of(f_.operands(condition), is_plain)) find_steady_stores(f_.region(value));
    }
  }

  // As in `x[None] = max(x[None], v)` or `a[i] = a[i - 1] + 1`.
  bool conflicts(Value load, Value store) const {
    constexpr int64_t kNeighbourhood = 4;
    if (std::ranges::equal(f_.indices(load), f_.indices(store))) return has_fixed_location(store);
    return steady_stores_.contains(store) &&
           std::ranges::equal(f_.indices(load), f_.indices(store), [&](Value a, Value b) {
             const Displacement read = displacement_of(f_, a);
             const Displacement written = displacement_of(f_, b);
             return a == b || (is_near_counter(a) && read.base == written.base &&
                               std::abs(read.offset - written.offset) <= kNeighbourhood);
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

  // Whether `index` is a flattened position, such as `i * n + j` with j below n, of which `param` is one digit.
  bool has_digit(Value index, Value param) const {
    if (index == param) return true;
    for (size_t side = 0; side < 2 && f_[index].op == Op::Add; ++side) {
      const Value low = f_.operand(index, side);
      const Value scaled = f_.operand(index, 1 - side);
      const auto bounds = f_.counter_bounds(low);
      if (bounds.empty() || f_.integer(bounds[0]).value_or(-1) < 0 || f_[scaled].op != Op::Mul) continue;
      for (size_t factor = 0; factor < 2; ++factor) {
        if (f_.operand(scaled, factor) != bounds[1] || !f_.is_invariant(bounds[1], loop_)) continue;
        return low == param || has_digit(f_.operand(scaled, 1 - factor), param);
      }
    }
    return false;
  }

  bool separates_on_axis(Value param, size_t axis, const Values& accesses) const {
    const Value index = f_.indices(accesses.front())[axis];
    const auto is_same = [&](Value access) { return f_.indices(access)[axis] == index; };
    if (has_digit(index, param) && std::ranges::all_of(accesses, is_same)) return true;
    const auto first = affine_in(param, index);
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
  bool synchronised_ = false;
  std::set<Value> steady_stores_;
  MemoryUsage result_;
};

}  // namespace

MemoryUsage memory_usage(const Function& function, Value loop, std::span<const uint32_t> uses, Value row_counter) {
  return UsageAnalysis(function, loop, uses)
      .run(row_counter != kNoValue ? row_counter : function.counters(loop).back());
}

bool synchronises(const Function& function, Value value, std::span<const uint32_t> uses) {
  const Op op = function[value].op;
  return orders_memory(op) || op == Op::Stage || op == Op::VolatileLoad || op == Op::CompareSwap ||
         (op == Op::Atomic && uses[value] != 0);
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

#include <algorithm>
#include <map>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// More would only be spilled.
constexpr size_t kMaxCached = 16;

// The loop may never reach the access, whose checks stay where they are. So the load before the loop and the store
// after it happen only if the index is in range.
class ElementCaching : public Rewriter {
 public:
  explicit ElementCaching(Function& function) : Rewriter(function), uses_(function.count_uses()) {}

  bool changed() const { return !variable_of_.empty(); }

 private:
  struct Element {
    Values accesses;
    bool written = false;
    ArrayId variable = 0;
  };

  bool is_cacheable(Value access, Value loop) const {
    return (old[access].op == Op::Load || old[access].op == Op::Store) &&
           std::ranges::all_of(old.indices(access), [&](Value index) { return old.is_invariant(index, loop); });
  }

  // An element that is the same for all lanes is as cheap to load again as to keep.
  bool differs_by_iteration(Value access) const {
    return parallel_ != kNoValue &&
           !std::ranges::all_of(old.indices(access), [&](Value index) { return old.is_invariant(index, parallel_); });
  }

  // The elements of one alias class that can be cached.
  std::vector<Element> elements_of(const Values& accesses, Value loop) const {
    const Array& array = old.array_of(accesses[0]);
    const bool written = std::ranges::any_of(accesses, [&](Value access) { return is_write(old[access].op); });
    if (written && (array.shifted_alias || (parallel_ != kNoValue && usage_.at(array.alias_class) != Usage::Owned)))
      return {};
    std::vector<Element> elements;
    for (const Value access : accesses) {
      if (!is_cacheable(access, loop) || (!written && !differs_by_iteration(access))) {
        if (written) return {};
        continue;
      }
      auto same = elements.end();
      for (auto other = elements.begin(); other != elements.end(); ++other) {
        const Value first = other->accesses[0];
        if (old[first].imm == old[access].imm && std::ranges::equal(old.indices(first), old.indices(access))) {
          same = other;
        } else if (written && !are_distinct(old, old.indices(first), old.indices(access))) {
          return {};
        }
      }
      Element& element = same == elements.end() ? elements.emplace_back() : *same;
      element.accesses.push_back(access);
      element.written |= is_write(old[access].op);
      if (elements.size() > kMaxCached) return {};
    }
    return elements;
  }

  std::vector<Element> choose(Value loop) const {
    std::map<ArrayId, Values> by_class;
    bool observed = false;
    old.walk(old.region(loop), [&](Value value) {
      // A failure in serial code must find memory up to date.
      observed |= synchronises(old, value, uses_) ||
                  (parallel_ == kNoValue && (old[value].op == Op::Check || old[value].op == Op::CheckIndex));
      if (is_access(old[value].op) && old.array_of(value).space != Space::Local && !variable_of_.contains(value)) {
        by_class[old.array_of(value).alias_class].push_back(value);
      }
    });
    std::vector<Element> chosen;
    for (const auto& [alias_class, accesses] : by_class) {
      const std::vector<Element> elements = observed ? std::vector<Element>{} : elements_of(accesses, loop);
      if (chosen.size() + elements.size() <= kMaxCached) chosen.insert(chosen.end(), elements.begin(), elements.end());
    }
    return chosen;
  }

  Value is_in_range(const Element& element) {
    const Value access = element.accesses[0];
    Value valid = b.boolean(true);
    for (size_t axis = 0; axis < old.array_of(access).rank(); ++axis) {
      valid = b.binary(Op::And, valid, b.in_range(mapped(old.operand(access, axis)), b.extent(old[access].imm, axis)));
    }
    return valid;
  }

  // The components of a vector share one branch, so that they stay one wide access.
  void transfer(std::span<const Element> elements, bool storing) {
    while (!elements.empty()) {
      const Value valid = is_in_range(elements[0]);
      size_t count = 1;
      while (count < elements.size() && is_in_range(elements[count]) == valid) ++count;
      b.open_region();
      for (const Element& element : elements.first(count)) {
        const auto array = static_cast<ArrayId>(old[element.accesses[0]].imm);
        const Values indices = mapped(old.indices(element.accesses[0]));
        if (!storing) b.store(element.variable, {}, b.load(array, indices));
        if (storing && element.written) b.store(array, indices, b.load(element.variable));
      }
      b.make_if(valid, b.close_region());
      elements = elements.subspan(count);
    }
  }

  void rewrite_loop(Value loop) {
    std::vector<Element> elements = choose(loop);
    for (Element& element : elements) {
      element.variable = b.declare_scalar(old.array_of(element.accesses[0]).type, b.depth());
      for (const Value access : element.accesses) variable_of_[access] = element.variable;
    }
    transfer(elements, false);
    copy(loop);
    transfer(elements, true);
  }

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (op == Op::Task) parallel_ = old.parallel_loop_of(value);
    if (op == Op::Parallel) usage_ = memory_usage(old, value, uses_).by_class;
    const auto cached = variable_of_.find(value);
    if (op == Op::For) {
      rewrite_loop(value);
    } else if (cached == variable_of_.end()) {
      copy(value);
    } else if (op == Op::Load) {
      map(value, b.load(cached->second));
    } else {
      b.store(cached->second, {}, mapped(old.stored_value(value)));
    }
  }

  std::vector<uint32_t> uses_;
  Value parallel_ = kNoValue;
  std::map<ArrayId, Usage> usage_;
  std::map<Value, ArrayId> variable_of_;
};

}  // namespace

void cache_loop_elements(Function& function) {
  ElementCaching caching(function);
  caching.run();
  if (caching.changed()) promote_locals(function);
}

}  // namespace qd::ir

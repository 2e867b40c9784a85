#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// The places that a loop's Reduce and Scatter nodes update: each fixed location, and each array.
class UpdateTargets {
 public:
  UpdateTargets(const Function& function, Value loop) : f_(function) {
    f_.walk(f_.region(loop), [&](Value value) {
      const bool updates = f_[value].op == Op::Reduce || f_[value].op == Op::Scatter;
      if (updates && position_of(value) == size()) first_updates_.push_back(value);
    });
  }

  size_t size() const { return first_updates_.size(); }
  // One of the target's updates.
  Value operator[](size_t position) const { return first_updates_[position]; }

  size_t position_of(Value update) const {
    const auto same = [&](Value other) {
      return f_[other].op == f_[update].op && f_[other].imm == f_[update].imm &&
             (f_[update].op == Op::Scatter || std::ranges::equal(f_.indices(other), f_.indices(update)));
    };
    return std::ranges::find_if(first_updates_, same) - first_updates_.begin();
  }

 private:
  const Function& f_;
  Values first_updates_;
};

}  // namespace qd::ir

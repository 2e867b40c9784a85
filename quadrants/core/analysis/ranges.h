#pragma once

#include <limits>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// The values that an i32 can take.
struct Range {
  int64_t low = std::numeric_limits<int32_t>::min();
  int64_t high = std::numeric_limits<int32_t>::max();

  bool fits(Type type = Type::I32) const {
    return low >= Number::lowest(type).as_int() && high <= Number::highest(type).as_int();
  }
};

class Ranges {
 public:
  explicit Ranges(const Function& function);

  // A leaf may have been made after its user's loop parameter.
  Range operator[](Value value) const { return value < ranges_.size() ? ranges_[value] : unwrapped(value); }
  // As if the last operation were exact.
  Range unwrapped(Value value) const;
  // Of a For or a Loop.
  int64_t most_trips(Value loop) const;

 private:
  const Function& f_;
  std::vector<Range> ranges_;
  Range threads_;  // of the parallel loop that the sweep is in
};

}  // namespace qd::ir

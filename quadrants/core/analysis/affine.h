#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// An i32 value as `base + offset`. A constant has no base.
struct Displacement {
  Value base = kNoValue;
  int64_t offset = 0;
};

Displacement displacement_of(const Function& function, Value value);

// How many bytes after one access another lies, if that is known while compiling. Between two arrays of one record, it
// is only a guess.
std::optional<int64_t> distance(const Function& function, Value from, Value to);

// The index of an access that steps from one element to the next in memory, if its layout shows one.
Value adjacent_index(const Function& function, Value access);

// Whether two index lists into one array certainly name different elements.
bool are_distinct(const Function& function, std::span<const Value> a, std::span<const Value> b);

}  // namespace qd::ir

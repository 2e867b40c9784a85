#pragma once

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// Runs IR as the front end makes it, one node at a time and every loop in ascending order. Its arithmetic is the op
// table's folds. A subclass supplies memory and the outside world.
class Interpreter {
 public:
  virtual ~Interpreter() = default;

  // Runs the function's body. Values that were defined or computed before stay known.
  void run(const Function& function);
  // For a leaf that is no constant.
  void define(Value value, Number number);
  Number value_of(const Function& function, Value value) const;

 protected:
  // Where the array's first element is. Its strides are fixed.
  virtual std::byte* start_of(const Function& function, ArrayId array, bool for_writing) = 0;
  // Prints, or throws.
  virtual void report(SiteKind kind, const std::string& text) = 0;
  virtual uint32_t random_bits() = 0;

 private:
  void run(const Function& function, const Region& region);
  void step(const Function& function, Value value);
  void access(const Function& function, Value value);
  void report(const Function& function, Value value, std::span<const Value> holes);
  void loop(const Function& function, Value value);
  void sweep(const Function& function, Value parallel, size_t axis);
  void assign(const Function& function, std::span<const Value> targets, std::span<const Value> sources);

  std::vector<Number> values_;
};

}  // namespace qd::ir

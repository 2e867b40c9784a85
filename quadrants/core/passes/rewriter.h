#pragma once

#include "quadrants/core/ir/builder.h"

namespace qd::ir {

// Rebuilds a function node by node through a table from old values to new. A pass overrides what it changes.
class Rewriter {
 public:
  explicit Rewriter(Function& function);
  virtual ~Rewriter() = default;

  // Replaces the function.
  void run();

 protected:
  virtual void rewrite(Value value) { copy(value); }
  virtual void rewrite_nodes(std::span<const Value> nodes);

  // Rebuilds a node as it is, and rewrites its regions. An If on a constant becomes its arm.
  void copy(Value value);
  Region copy_region(const Region& region);
  // Opens a region with the parameters of `region`, which it maps, followed by more of types `extra`, which it returns.
  Values open_like(const Region& region, std::span<const Type> extra = {});
  // Rewrites a Parallel's body inside For loops over its axes from `first_axis` on.
  void copy_as_nest(Value parallel, size_t first_axis);

  Value mapped(Value value);
  Values mapped(std::span<const Value> values);
  void map(Value from, Value to) { map_[from] = to; }
  void map(std::span<const Value> from, std::span<const Value> to);

  Function& old;
  Builder b;

 private:
  Values map_;
};

}  // namespace qd::ir

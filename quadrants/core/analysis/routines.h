#pragma once

#include <map>
#include <set>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

// The Routine that each Call names.
std::map<Value, Value> callees_of(const Function& function);

// What the calls inside one recursive Routine cut apart, and what must outlive each of them.
class CallLayout {
 public:
  // A value or a local array, and the positions in program order from its start to its last use.
  struct Lifetime {
    size_t first = 0;
    size_t last = 0;
    bool crosses = false;  // it is used beyond the stretch that makes it
  };

  CallLayout(const Function& function, Value routine, const std::map<Value, Value>& callees);

  // Whether a node is a Call, a Routine that is called, or holds one. The runs of nodes between those are stretches.
  bool is_split(Value node) const { return split_.contains(node); }
  // Whether a Call has to keep what has this lifetime: the callee would overwrite it, and it is needed afterwards.
  bool is_kept(const Lifetime& lifetime, Value call) const;

  std::map<Value, Lifetime> values;
  std::map<ArrayId, Lifetime> arrays;
  // For a split loop's counter, and for where a routine returns to.
  std::map<Value, Lifetime> controls;

 private:
  bool find_split(Value node);
  void visit(const Region& region);
  void visit_split(Value node);
  void define(Value node);
  void use(Lifetime& lifetime, size_t stretch_start);
  void use_operands(std::span<const Value> operands, size_t stretch_start);

  const Function& f_;
  const std::map<Value, Value>& callees_;
  std::set<Value> called_;
  std::set<Value> split_;
  std::map<Value, size_t> starts_;  // of split nodes
  // The loops and routines around the current node. What they use from outside lasts until they end.
  std::vector<std::pair<size_t, std::set<Lifetime*>>> repeating_;
  size_t position_ = 0;
};

}  // namespace qd::ir

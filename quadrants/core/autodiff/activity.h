#pragma once

#include "quadrants/core/autodiff/autodiff.h"

namespace qd::ad {

// Memory that lives no longer than a launch. The reverse pass has to compute its contents again.
inline bool is_temporary(const ir::Array& array) { return array.space != ir::Space::Argument; }

// Which parts of a prepared function carry a derivative, and which values the reverse pass needs for that.
class Activity {
 public:
  // A flag for each value, and then one for each array.
  using Set = std::vector<bool>;

  Activity(const ir::Function& function, const Options& options);

  // Whether it depends smoothly on an array that has a derivative, and such an array depends on it.
  bool is_active(ir::Value value) const { return active_[value]; }
  bool is_active_array(ir::ArrayId array) const { return active_[vertex_of(array)]; }
  // Whether a node moves derivatives, or holds one that does.
  bool propagates(ir::Value node) const { return propagates_[node]; }

  // What reversing `control` must compute inside it; or with kNoValue, all that the function's reverse must, and what
  // the nodes `also` depend on.
  Set needed(ir::Value control = ir::kNoValue, const ir::Values& also = {}) const;
  // These nodes, and all that decides whether they run and what they give, inside `control`.
  Set closure(ir::Values pending, ir::Value control = ir::kNoValue) const;

  ir::Value vertex_of(ir::ArrayId array) const { return f_.nodes.size() + array; }
  ir::Value parent(ir::Value value) const { return parent_[value]; }
  // The node at the top level that is or holds `value`.
  ir::Value stage_of(ir::Value value) const {
    return parent_[value] == ir::kNoValue ? value : stage_of(parent_[value]);
  }
  // In program order.
  const ir::Values& writes_of(ir::ArrayId array) const { return writes_[array]; }
  bool contains(ir::Value control, ir::Value value) const { return first_[control] <= value && value < control; }

 private:
  void index(const ir::Region& region, ir::Value owner);
  void for_each_input(ir::Value vertex, bool smooth, auto&& visit) const;
  void find_active(const Options& options);

  const ir::Function& f_;
  ir::Values parent_;
  ir::Values first_;                // of a control node: the first value inside it
  std::vector<ir::Values> writes_;  // by array, with its declarations
  Set active_;
  Set propagates_;
};

}  // namespace qd::ad

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class DeadCodeRemoval : public Rewriter {
 public:
  explicit DeadCodeRemoval(Function& function)
      : Rewriter(function), parent_(old.nodes.size()), live_(old.nodes.size()) {
    old.walk(old.body, [&](Value value) {
      if (info(old[value].op).effect == Effect::Write) mark(value);
      if (!old.is_control(value)) return;
      for (const Region& region : old.control(value).regions) {
        for (const Value inner : region.nodes) parent_[inner] = value;
      }
    });
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      mark_inputs(value);
    }
  }

 private:
  void mark(Value value) {
    if (value == kNoValue || live_[value]) return;
    live_[value] = true;
    pending_.push_back(value);
  }

  // A carried value's parameter and result live and die together.
  void mark_carried(Value loop, size_t position) {
    mark(old.carried_params(loop)[position]);
    mark(old.control(loop).results[position]);
    mark(old.initial_values(loop)[position]);
    mark(old.region(loop).yields[position + 1]);
  }

  void mark_inputs(Value value) {
    const Op op = old[value].op;
    mark(parent_[value]);
    if (is_loop(op)) {
      mark(old.region(value).yields[0]);
      for (const Value bound : old.operands(value).first(op == Op::For ? 2 : 0)) mark(bound);
    } else if (info(op).effect != Effect::Projection) {
      for (const Value operand : old.operands(value)) mark(operand);
    } else {
      const Value owner = old.owner(value);
      const size_t position = old.position(value);
      const size_t counters = op == Op::Param && old[owner].op == Op::For ? 1 : 0;
      mark(owner);
      if (old[owner].op == Op::If) {
        for (const Region& arm : old.control(owner).regions) mark(arm.yields[position]);
      } else if (is_loop(old[owner].op) && position >= counters) {
        mark_carried(owner, position - counters);
      }
    }
  }

  // Drops, from the end of `values`, those that stand for a dead result.
  void drop_dead(std::span<Value> values, const Values& results, auto&& shrink) const {
    size_t kept = values.size() - results.size();
    for (size_t i = 0, first = kept; i < results.size(); ++i) {
      if (live_[results[i]]) values[kept++] = values[first + i];
    }
    shrink(kept);
  }

  // Edits the old node in place, so that copying it is all that is left to do.
  void trim(Value value) {
    Node& node = old.nodes[value];
    Control& control = old.controls[node.imm];
    const Values results = control.results;
    const auto trim_list = [&](Values& list) { drop_dead(list, results, [&](size_t size) { list.resize(size); }); };
    if (is_loop(node.op)) {
      drop_dead(std::span(old.operand_pool).subspan(node.first_operand, node.operand_count), results,
                [&](size_t size) { node.operand_count = size; });
      trim_list(control.regions[0].params);
    }
    for (Region& region : control.regions) trim_list(region.yields);
    trim_list(control.results);
  }

  void rewrite(Value value) override {
    if (!live_[value]) return;
    if (old.is_control(value)) trim(value);
    copy(value);
  }

  Values parent_;
  std::vector<bool> live_;
  Values pending_;
};

}  // namespace

void remove_dead_code(Function& function) { DeadCodeRemoval(function).run(); }

void remove_unused_arrays(Function& function) {
  std::vector<bool> used(function.arrays.size());
  for (const Node& node : function.nodes) {
    if (names_array(node.op)) used[node.imm] = true;
  }
  std::vector<ArrayId> renamed(function.arrays.size());
  std::vector<Array> kept;
  for (ArrayId id = 0; id < function.arrays.size(); ++id) {
    renamed[id] = kept.size();
    if (used[id] || function.arrays[id].space != Space::Local) kept.push_back(std::move(function.arrays[id]));
  }
  function.arrays = std::move(kept);
  for (Array& array : function.arrays) array.alias_class = renamed[array.alias_class];
  for (ArrayId& result : function.results) result = renamed[result];
  for (Node& node : function.nodes) {
    if (names_array(node.op)) node.imm = renamed[node.imm];
  }
}

}  // namespace qd::ir

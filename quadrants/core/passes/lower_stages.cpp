#include <algorithm>
#include <map>
#include <set>

#include "quadrants/core/ir/stages.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Whether the sections of a fork may overlap. Plain stores to an argument are the program's own affair.
bool are_independent(const Function& f, std::span<const Value> sections) {
  struct Use {
    size_t sections = 0;
    size_t writers = 0;
    bool is_ordered = false;  // a variable, or updated in a way that is atomic only within a task
  };
  std::map<ArrayId, Use> uses;  // by alias class
  const Value first = sections.empty() ? kNoValue : sections.front();
  bool shares_values = false;
  while (!sections.empty()) {
    const auto section = take_statement(f, sections);
    if (section.size() == 1) return false;
    std::map<ArrayId, bool> written;
    f.walk({.nodes = {section.begin(), section.end()}}, [&](Value value) {
      f.for_each_use(value, [&](Value used) {
        shares_values |= used > first && used < section.front() && info(f[used].op).effect != Effect::Leaf;
      });
      if (!is_access(f[value].op) || f.array_of(value).space == Space::Shared) return;
      const Array& array = f.array_of(value);
      written[array.alias_class] |= is_write(f[value].op);
      uses[array.alias_class].is_ordered |= array.space != Space::Argument || f[value].op == Op::Atomic;
    });
    for (const auto& [alias_class, writes] : written) {
      ++uses[alias_class].sections;
      uses[alias_class].writers += writes;
    }
  }
  return !shares_values && std::ranges::none_of(uses, [](const auto& entry) {
    return entry.second.is_ordered && entry.second.sections > 1 && entry.second.writers > 0;
  });
}

class StageLowering : public Rewriter {
 public:
  StageLowering(Function& function, bool overlaps) : Rewriter(function), overlaps_(overlaps) {
    examine(old.body.nodes, kNoValue);
  }

 private:
  // `innermost` is the nearest Repeat or When around the nodes.
  void examine(std::span<const Value> nodes, Value innermost) {
    while (!nodes.empty()) {
      const auto statement = take_statement(old, nodes);
      const Value first = statement.front();
      const std::optional<Mark> mark = mark_of(old, first);
      if (!begins_stage(mark)) {
        if (mark == Mark::Graph && !overlaps_) dropped_.insert(first);
        if (old[first].op == Op::Declare) declared_in_[old[first].imm] = innermost;
        keep_writes_in_frame(first, innermost);
        continue;
      }
      const auto inside = statement.subspan(1, statement.size() - 2);
      if (mark == Mark::Fork) is_serial_ = !overlaps_ || !are_independent(old, inside);
      const bool is_forked = mark == Mark::Fork || mark == Mark::Section;
      if (is_forked && is_serial_) dropped_.insert({first, statement.back()});
      examine(inside, is_forked ? innermost : first);
    }
  }

  // A value could neither come round to the next round, nor tell that its stage was skipped.
  void keep_writes_in_frame(Value node, Value innermost) {
    old.walk({.nodes = {node}}, [&](Value value) {
      const auto declared = is_write(old[value].op) ? declared_in_.find(old[value].imm) : declared_in_.end();
      if (declared == declared_in_.end() || declared->second == innermost) return;
      b.function().move_to_frame(declared->first);
      declared_in_.erase(declared);
    });
  }

  // A flag that has just been loaded is read in place, which saves a GPU a kernel in each round.
  LaunchFlag place_of(Value flag) {
    if (flag == previous_ && old[flag].op == Op::Load && old.array_of(flag).rank() == 0) {
      const Array& array = b.function().arrays[old[flag].imm];
      if (array.space == Space::Argument) return {.slot = array.slot};
      if (array.space == Space::Frame) return {.offset = array.slot};
    }
    const ArrayId copy = b.function().add_array(Array::packed({}, Type::I32, Space::Frame, {}));
    b.store(copy, {}, mapped(flag));
    return {.offset = b.function().arrays[copy].slot};
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    if (dropped_.contains(value) || (node.op == Op::Declare && b.function().arrays[node.imm].space == Space::Frame))
      return;
    if (node.op == Op::Stage && node.operand_count == 2) {
      const LaunchFlag flag = place_of(old.operand(value, 1));
      add_mark(b, *mark_of(old, value), {b.constant(Type::U32, flag.slot), b.constant(Type::U32, flag.offset)});
    } else {
      copy(value);
    }
    previous_ = value;
  }

  bool overlaps_;
  bool is_serial_ = false;  // the latest fork
  std::set<Value> dropped_;
  std::map<ArrayId, Value> declared_in_;  // the top level's variables that are not in the frame
  Value previous_ = kNoValue;
};

}  // namespace

void lower_stages(Function& function) {
  if (has_marks(function)) StageLowering(function, true).run();
}

void lower_stages_in_order(Function& function) {
  if (has_marks(function)) StageLowering(function, false).run();
}

}  // namespace qd::ir

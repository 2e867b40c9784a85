#include <algorithm>
#include <map>
#include <set>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class TaskSplitter : public Rewriter {
 public:
  explicit TaskSplitter(Function& function)
      : Rewriter(function), home_(old.nodes.size()), recomputed_(old.nodes.size()) {
    for (const Value value : old.body.nodes) assign(value);
    for (size_t task = 0; task < tasks_.size(); ++task) find_imports(task);
  }

 private:
  struct Task {
    Region code;
    std::set<Value> imports;  // in program order
  };

  void assign(Value value) {
    recomputed_[value] =
        info(old[value].op).effect == Effect::Pure && std::ranges::all_of(old.operands(value), [&](Value operand) {
          return info(old[operand].op).effect == Effect::Leaf || recomputed_[operand];
        });
    if (recomputed_[value]) return;
    const auto stands_alone = [&](Value node) { return old[node].op == Op::Parallel || old[node].op == Op::Stage; };
    if (tasks_.empty() || stands_alone(value) || stands_alone(tasks_.back().code.nodes.back())) tasks_.emplace_back();
    tasks_.back().code.nodes.push_back(value);
    home_[value] = tasks_.size();
    if (!old.is_control(value)) return;
    for (const Value result : old.control(value).results) home_[result] = tasks_.size();
  }

  void find_imports(size_t task) {
    Values pending;
    const auto need = [&](Value value) {
      const bool foreign = recomputed_[value] || (home_[value] != 0 && home_[value] != task + 1);
      if (foreign && tasks_[task].imports.insert(value).second) pending.push_back(value);
    };
    old.walk(tasks_[task].code, [&](Value value) { old.for_each_use(value, need); });
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (recomputed_[value]) {
        old.for_each_use(value, need);
      } else if (!frame_slots_.contains(value)) {
        frame_slots_[value] = b.function().add_array(Array::packed({}, old.type_of(value), Space::Frame, {}));
      }
    }
  }

  void emit_task(size_t index) {
    const Task& task = tasks_[index];
    b.open_region();
    for (const Value value : task.imports) {
      if (recomputed_[value]) {
        copy(value);
      } else {
        map(value, b.load(frame_slots_[value]));
      }
    }
    Rewriter::rewrite_nodes(task.code.nodes);
    for (const auto& [value, slot] : frame_slots_) {
      if (home_[value] == index + 1) b.store(slot, {}, mapped(value));
    }
    b.make_control(Op::Task, {}, b.close_region());
  }

  void rewrite_nodes(std::span<const Value> nodes) override {
    if (b.depth() > 0) {
      Rewriter::rewrite_nodes(nodes);
      return;
    }
    for (size_t task = 0; task < tasks_.size(); ++task) emit_task(task);
  }

  std::vector<Task> tasks_;
  std::vector<size_t> home_;      // of a top-level value: its task, counted from 1
  std::vector<bool> recomputed_;  // a function of the arguments alone
  std::map<Value, ArrayId> frame_slots_;
};

}  // namespace

void split_tasks(Function& function) { TaskSplitter(function).run(); }

}  // namespace qd::ir

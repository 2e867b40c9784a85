#include "quadrants/core/ir/stages.h"

#include <algorithm>

#include "quadrants/core/artifact/gpu_abi.h"

namespace qd::ir {
namespace {

using Kind = LaunchNode::Kind;

Value stage_node(const Function& f, Value value) {
  if (f[value].op == Op::Task && f.region(value).nodes.size() == 1) value = f.region(value).nodes[0];
  return f[value].op == Op::Stage ? value : kNoValue;
}

LaunchFlag flag_of(const Function& f, Value task) {
  const auto number = [&](size_t i) { return static_cast<uint32_t>(f[f.operand(stage_node(f, task), i)].imm); };
  return {number(1), number(2)};
}

void add_children(const Function& f, std::span<const Value> nodes, uint32_t branch, LaunchNode& parent,
                  std::vector<StagedTasks::Task>& tasks) {
  while (!nodes.empty()) {
    const auto statement = take_statement(f, nodes);
    const std::optional<Mark> mark = mark_of(f, statement.front());
    if (!mark) {
      parent.children.push_back({.kind = Kind::Task, .entry = tasks.size()});
      tasks.push_back({statement.front(), branch});
    }
    if (!begins_stage(mark)) continue;
    auto inside = statement.subspan(1, statement.size() - 2);
    LaunchNode node{.kind = mark == Mark::Repeat ? Kind::Repeat : mark == Mark::When ? Kind::When : Kind::Fork};
    if (mark == Mark::Fork) {
      for (uint32_t count = 0; !inside.empty();) {
        const auto section = take_statement(f, inside);
        if (section.size() <= 2) continue;
        if (count < abi::kMaxBranches) node.children.emplace_back();
        const uint32_t place = count++ % abi::kMaxBranches;
        add_children(f, section.subspan(1, section.size() - 2), 1 + place, node.children[place], tasks);
      }
    } else {
      node.flag = flag_of(f, mark == Mark::Repeat ? statement.back() : statement.front());
      add_children(f, inside, branch, node, tasks);
    }
    if (mark == Mark::Repeat || !node.children.empty()) parent.children.push_back(std::move(node));
  }
}

bool has_flag(const Function& f, std::span<const Value> operands) {
  return (operands.size() == 1 && f.type_of(operands[0]) == Type::I32) ||
         (operands.size() == 2 && f.integer(operands[0]) && f.integer(operands[1]));
}

}  // namespace

std::optional<Mark> mark_of(const Function& function, Value value) {
  const Value node = stage_node(function, value);
  if (node == kNoValue) return std::nullopt;
  return static_cast<Mark>(function[function.operand(node, 0)].imm);
}

void add_mark(Builder& b, Mark mark, std::initializer_list<Value> operands) {
  Values all{b.constant(Type::U8, static_cast<int64_t>(mark))};
  all.insert(all.end(), operands);
  b.emit(Op::Stage, Type::Void, all);
}

bool has_marks(const Function& function) {
  return std::ranges::any_of(function.body.nodes, [&](Value value) { return stage_node(function, value) != kNoValue; });
}

bool are_marks_well_formed(const Function& f) {
  std::ptrdiff_t misplaced = 0;
  f.walk(f.body, [&](Value value) { misplaced += f[value].op == Op::Stage; });
  std::vector<Mark> open;
  bool is_resumable = false;
  for (const Value value : f.body.nodes) {
    const Value node = stage_node(f, value);
    if (node == kNoValue) continue;
    --misplaced;
    if (f.operands(node).empty() || f.type_of(f.operand(node, 0)) != Type::U8 ||
        f.integer(f.operand(node, 0)).value_or(INT64_MAX) > static_cast<int64_t>(Mark::Section)) {
      return false;
    }
    const Mark mark = *mark_of(f, node);
    const auto operands = f.operands(node).subspan(1);
    const bool has_label = operands.size() == 1 && f.type_of(operands[0]) == Type::I64;
    const std::optional<Mark> around = open.empty() ? std::nullopt : std::optional(open.back());
    bool is_right = operands.empty();
    if (mark == Mark::When || (mark == Mark::End && (around == Mark::Repeat || around == Mark::Checkpoint))) {
      is_right = has_flag(f, operands);
    } else if (mark == Mark::Resumable) {
      is_right = is_resumable = has_label && !around && !f.results.empty();
    } else if (mark == Mark::Checkpoint) {
      is_right = has_label && f.integer(operands[0]) && is_resumable;
    }
    if (!is_right) return false;
    if (mark == Mark::End ? !around : around == Mark::Section || (mark == Mark::Section) != (around == Mark::Fork))
      return false;
    if (mark == Mark::End) open.pop_back();
    if (begins_stage(mark)) open.push_back(mark);
  }
  return open.empty() && misplaced == 0;
}

std::span<const Value> take_statement(const Function& function, std::span<const Value>& nodes) {
  size_t length = 0;
  for (int depth = 0; length == 0 || depth > 0; ++length) {
    const std::optional<Mark> mark = mark_of(function, nodes[length]);
    depth += begins_stage(mark) - (mark == Mark::End);
  }
  const auto statement = nodes.first(length);
  nodes = nodes.subspan(length);
  return statement;
}

StagedTasks::StagedTasks(const Function& function) {
  if (has_marks(function)) tree.kind = Kind::Graph;
  add_children(function, function.body.nodes, 0, tree, tasks);
}

}  // namespace qd::ir

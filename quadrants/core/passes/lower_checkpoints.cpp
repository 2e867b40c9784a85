#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/ir/stages.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Two flags steer a launch. `running` holds until a checkpoint yields. `active` also needs the checkpoint that it
// resumes from to have been reached. What a resumed launch skips stands under the second, and the rest under the first.
class CheckpointLowering : public Rewriter {
 public:
  explicit CheckpointLowering(Function& function)
      : Rewriter(function), uses_(old.count_uses()), skipped_values_(old.nodes.size()) {
    for (const Value value : old.body.nodes) {
      if (mark_of(old, value) == Mark::Checkpoint) checkpoints_.push_back(value);
    }
  }

 private:
  using Nodes = std::span<const Value>;

  Value is_resumed_from(Value first, Value last) {
    Value found = b.boolean(false);
    for (const Value checkpoint : checkpoints_) {
      if (checkpoint < first || checkpoint > last) continue;
      found = b.binary(Op::Or, found, b.binary(Op::Eq, from_, mapped(old.operand(checkpoint, 1))));
    }
    return found;
  }

  void start(Value resumable) {
    if (b.function().results.size() != 1)
      refuse(b.function(), old[resumable], CompileError::Kind::Syntax,
             "a kernel with checkpoints cannot return a value");
    from_ = mapped(old.operand(resumable, 1));
    const Value is_fresh = b.binary_constant(Op::Eq, from_, kNoCheckpoint);
    Message message;
    message.add_text("this kernel has no checkpoint ").add_hole(Type::I64).add_text(" to resume from");
    b.function().sites.push_back({SiteKind::Assertion, message, b.location});
    b.emit(Op::Check, Type::Void, std::array{b.binary(Op::Or, is_fresh, is_resumed_from(0, ~kNoValue)), from_},
           b.function().sites.size() - 1);
    for (ArrayId* flag : {&running_, &active_})
      *flag = b.function().add_array(Array::packed({}, Type::I32, Space::Frame, {}));
    b.store(running_, {}, b.constant(Type::I32, 1));
    b.store(active_, {}, b.cast(is_fresh, Type::I32));
  }

  // Neighbours under one flag share a When.
  void guard(std::optional<ArrayId> flag) {
    if (flag == guard_) return;
    if (guard_) add_mark(b, Mark::End);
    if (flag) add_mark(b, Mark::When, {b.load(*flag)});
    guard_ = flag;
  }
  void guard_by_running() { guard(may_have_yielded_ ? std::optional(running_) : std::nullopt); }

  // The first checkpoint whose launch skips what ends with `last`, or kNoValue.
  Value next_checkpoint(Value last) const {
    const auto next = std::ranges::upper_bound(checkpoints_, last);
    return next == checkpoints_.end() ? kNoValue : *next;
  }

  // A loop that only computes variables runs again, like the loose statements, since what follows needs them.
  bool is_skipped(Nodes statement) const {
    const Op op = old[statement.front()].op;
    bool has_effect = statement.size() > 1;
    old.walk({.nodes = {statement.front()}}, [&](Value value) {
      has_effect |=
          old[value].op == Op::Print || (is_write(old[value].op) && old.array_of(value).space == Space::Argument);
    });
    return (op == Op::Stage || op == Op::Parallel || is_loop(op)) && has_effect && next_checkpoint(statement.back());
  }

  // `skipper` is the first checkpoint whose launch skips the nodes, or kNoValue if none does.
  void refuse_lost_reads(Nodes nodes, Value skipper) {
    old.walk({.nodes = {nodes.begin(), nodes.end()}}, [&](Value value) {
      const auto require = [&](Value lost_at, std::string_view what) {
        if (lost_at == kNoValue || lost_at == skipper) return;
        refuse(b.function(), old[value], CompileError::Kind::Syntax,
               fmt::format("{} is set in code that a resumed launch skips; keep it in an ndarray", what));
      };
      old.for_each_use(value, [&](Value used) { require(skipped_values_[used], "this value"); });
      const auto lost = is_access(old[value].op) ? skipped_variables_.find(old[value].imm) : skipped_variables_.end();
      if (lost == skipped_variables_.end()) return;
      if (uses_[value] != 0) require(lost->second, fmt::format("the variable '{}'", old.array_of(value).name));
      if (old[value].op == Op::Store && value == nodes.front() && old.array_of(value).rank() == 0)
        skipped_variables_.erase(lost);
    });
  }

  void note_skipped(Nodes nodes) {
    const Value skipper = next_checkpoint(nodes.back());
    if (skipper == kNoValue) return;
    old.walk({.nodes = {nodes.begin(), nodes.end()}}, [&](Value value) {
      skipped_values_[value] = skipper;
      if (is_write(old[value].op) && old.array_of(value).space == Space::Local)
        skipped_variables_.try_emplace(old[value].imm, skipper);
    });
  }

  Value holds(Value flag) { return b.binary_constant(Op::Ne, flag, 0); }
  // Whether a stage that holds the checkpoints from `first` to `last` is to run.
  Value enters(Value first, Value last) {
    return b.select(is_resumed_from(first, last), b.load(running_), b.load(active_));
  }

  void lower_checkpoint(Nodes statement) {
    refuse_lost_reads(statement, next_checkpoint(statement.back()));
    guard(std::nullopt);
    add_mark(b, Mark::When, {enters(statement.front(), statement.back())});
    Rewriter::rewrite_nodes(statement.subspan(1, statement.size() - 2));
    const Value yields = holds(mapped(old.operand(statement.back(), 1)));
    const Value label = mapped(old.operand(statement.front(), 1));
    b.store(b.function().results.back(), {}, b.select(yields, label, b.constant(Type::I64, kNoCheckpoint)));
    for (const ArrayId flag : {running_, active_}) b.store(flag, {}, b.cast(b.unary(Op::Not, yields), Type::I32));
    add_mark(b, Mark::End);
    may_have_yielded_ = true;
  }

  void lower_repeat_of_checkpoints(Nodes statement) {
    guard(std::nullopt);
    add_mark(b, Mark::When, {enters(statement.front(), statement.back())});
    add_mark(b, Mark::Repeat);
    may_have_yielded_ = false;
    lower(statement.subspan(1, statement.size() - 2));
    const Value again = mapped(old.operand(statement.back(), 1));
    add_mark(b, Mark::End, {b.select(holds(b.load(running_)), again, b.constant(Type::I32, 0))});
    add_mark(b, Mark::End);
  }

  void lower(Nodes nodes) {
    while (!nodes.empty()) {
      const Nodes statement = take_statement(old, nodes);
      const Value first = statement.front();
      const std::optional<Mark> mark = mark_of(old, first);
      b.location = old[first].location;
      if (mark == Mark::Resumable) {
        start(first);
      } else if (mark == Mark::Checkpoint) {
        lower_checkpoint(statement);
        note_skipped(statement);
      } else if (next_checkpoint(first) != next_checkpoint(statement.back())) {
        lower_repeat_of_checkpoints(statement);
        note_skipped(statement);
      } else if (is_skipped(statement)) {
        refuse_lost_reads(statement, next_checkpoint(first));
        guard(active_);
        Rewriter::rewrite_nodes(statement);
        note_skipped(statement);
      } else {
        refuse_lost_reads(statement, kNoValue);
        guard_by_running();
        Rewriter::rewrite_nodes(statement);
      }
    }
    guard(std::nullopt);
  }

  void rewrite_nodes(Nodes nodes) override {
    if (b.depth() > 0) return Rewriter::rewrite_nodes(nodes);
    lower(nodes);
  }

  std::vector<uint32_t> uses_;
  Values checkpoints_;
  // With the first checkpoint whose launch lacks each.
  Values skipped_values_;
  std::map<ArrayId, Value> skipped_variables_;
  Value from_ = kNoValue;
  ArrayId running_ = 0;
  ArrayId active_ = 0;
  std::optional<ArrayId> guard_;
  bool may_have_yielded_ = false;
};

}  // namespace

void lower_checkpoints(Function& function) {
  const auto is_resumable = [&](Value value) { return mark_of(function, value) == Mark::Resumable; };
  if (std::ranges::any_of(function.body.nodes, is_resumable)) CheckpointLowering(function).run();
}

}  // namespace qd::ir

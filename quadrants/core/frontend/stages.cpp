#include "quadrants/core/frontend/stages.h"

#include <algorithm>

#include "quadrants/core/frontend/memory.h"

namespace qd::frontend {
namespace {

using ir::Mark;
using Kind = CompileError::Kind;

constexpr size_t kMaxDepth = 16;

}  // namespace

void Stages::make_graph() {
  if (c_.b.depth() > 0 || !open_.empty()) fail(Kind::Syntax, "only a whole kernel can be launched as a graph");
  add_mark(c_.b, Mark::Graph);
}

void Stages::make_resumable(const Tensor& from_label) {
  if (is_resumable_ || c_.b.depth() > 0 || !open_.empty())
    fail(Kind::Syntax, "a kernel is made resumable once, before its first statement");
  is_resumable_ = true;
  add_result(c_, c_.scalar(c_.b.constant(Type::I64, ir::kNoCheckpoint)));
  add_mark(c_.b, Mark::Resumable, {c_.convert(from_label.at(0), Type::I64)});
}

void Stages::begin(Mark mark, std::string_view what, std::initializer_list<ir::Value> operands) {
  const auto is_in = [&](Mark around) { return !open_.empty() && open_.back() == around; };
  if (c_.b.depth() > 0) fail(Kind::Syntax, "{} cannot be inside a run-time branch or loop", what);
  if (is_in(Mark::Section)) fail(Kind::Syntax, "{} cannot be inside a parallel section", what);
  if (is_in(Mark::Fork) && mark != Mark::Section) fail(Kind::Syntax, "a parallel context holds only parallel sections");
  if (!is_in(Mark::Fork) && mark == Mark::Section) fail(Kind::Syntax, "{} must be inside a parallel context", what);
  if (open_.size() == kMaxDepth) fail(Kind::Syntax, "{} can be nested at most {} deep", what, kMaxDepth);
  open_.push_back(mark);
  add_mark(c_.b, mark, operands);
}

void Stages::begin_checkpoint(int64_t label) {
  if (!is_resumable_) fail(Kind::Syntax, "a checkpoint needs a kernel that can be resumed");
  if (std::ranges::count(open_, Mark::Checkpoint) != 0) fail(Kind::Syntax, "a checkpoint cannot be inside another");
  if (label == ir::kNoCheckpoint) fail(Kind::Syntax, "{} cannot label a checkpoint", label);
  if (!labels_.insert(label).second) fail(Kind::Syntax, "another checkpoint has the label {} already", label);
  begin(Mark::Checkpoint, "a checkpoint", {c_.b.constant(Type::I64, label)});
}

void Stages::end(const std::optional<Tensor>& flag) {
  if (c_.b.depth() > 0) fail(Kind::Syntax, "a do_while, checkpoint or parallel section cannot be left early");
  open_.pop_back();
  if (!flag) return add_mark(c_.b, Mark::End);
  const bool is_word = flag->is_scalar() && flag->type() == Type::I32;
  add_mark(c_.b, Mark::End, {is_word ? c_.value_of(flag->at(0)) : c_.b.cast(c_.truth(*flag, "a flag"), Type::I32)});
}

}  // namespace qd::frontend

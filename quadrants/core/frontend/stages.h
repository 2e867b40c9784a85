#pragma once

#include "quadrants/core/frontend/context.h"
#include "quadrants/core/ir/stages.h"

namespace qd::frontend {

// Builds the stages of a launch, and refuses those that do not nest.
class Stages {
 public:
  explicit Stages(Context& context) : c_(context) {}

  // These two come before any statement. The second adds a result: the label of the checkpoint that yields.
  void make_graph();
  void make_resumable(const Tensor& from_label);

  void begin_repeat() { begin(ir::Mark::Repeat, "a do_while"); }
  void begin_fork() { begin(ir::Mark::Fork, "a parallel context"); }
  void begin_section() { begin(ir::Mark::Section, "a parallel section"); }
  void begin_checkpoint(int64_t label);
  // A repeat and a checkpoint need a flag, which is best loaded just before.
  void end(const std::optional<Tensor>& flag = std::nullopt);

 private:
  void begin(ir::Mark mark, std::string_view what, std::initializer_list<ir::Value> operands = {});

  Context& c_;
  std::vector<ir::Mark> open_;
  std::set<int64_t> labels_;
  bool is_resumable_ = false;
};

}  // namespace qd::frontend

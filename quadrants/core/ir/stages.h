// Stages: what a launch repeats, skips or overlaps. They are marks at the top level and not regions, so that loops
// between them are parallel like any other, and most passes need not know of them.
#pragma once

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/ir/builder.h"

namespace qd::ir {

// The first operand of a Stage node. Those from Repeat on begin a stage, which lasts until its End.
//
// A flag is an i32 that holds unless it is 0. lower_stages replaces it by two constants, those of a LaunchFlag.
enum class Mark : uint8_t {
  Graph,       // a GPU replays the launch as a graph
  Resumable,   // the i64 label to resume from. The function's result is the label of the checkpoint that yields
  End,         // of a Repeat, with the flag that repeats it, or of a Checkpoint, with the one that yields
  Repeat,      //
  When,        // the flag without which it is skipped
  Checkpoint,  // its label, an i64 constant
  Fork,        // holds only sections
  Section,     // may overlap the others of its fork
};

inline constexpr int64_t kNoCheckpoint = INT64_MIN;

// Of a Stage node, or of the task that split_tasks puts it in. Anything else has none.
std::optional<Mark> mark_of(const Function& function, Value value);
inline bool begins_stage(std::optional<Mark> mark) { return mark >= Mark::Repeat; }
void add_mark(Builder& b, Mark mark, std::initializer_list<Value> operands = {});
bool has_marks(const Function& function);
// Whether the marks have their operands, stand at the top level, and nest.
bool are_marks_well_formed(const Function& function);

// Splits off the first of `nodes`, with its whole stage if it begins one.
std::span<const Value> take_statement(const Function& function, std::span<const Value>& nodes);

// What there is to compile, once tasks are split.
struct StagedTasks {
  struct Task {
    Value node;
    uint32_t branch;  // 0 if it runs alone. Otherwise it may overlap tasks of other branches, up to abi::kMaxBranches
  };

  explicit StagedTasks(const Function& function);

  std::vector<Task> tasks;
  LaunchNode tree;  // its entries are places in `tasks`
};

}  // namespace qd::ir

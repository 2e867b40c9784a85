#include <algorithm>
#include <map>
#include <utility>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Beyond these, one loop would run out of registers, and of streams that the processor prefetches.
constexpr size_t kMaxNodes = 200;
constexpr size_t kMaxArrays = 12;

// What some parallel loops over one range do to memory.
class Footprint {
 public:
  // False if the loop cannot be fused with those added so far, or at all. This is then of no further use.
  bool add(const Function& f, Value loop) {
    bool is_plain = true;
    f.walk(f.region(loop), [&](Value value) {
      const Op op = f[value].op;
      ++nodes_;
      if (info(op).effect == Effect::Pure || op == Op::If) return;
      // A failure must find the loops before it finished, and those after it not begun.
      is_plain &= op == Op::Load || op == Op::Store || op == Op::Atomic;
      if (!is_plain) return;
      const Array& array = f.array_of(value);
      const auto counters = f.counters(loop);
      Use& use = uses_[array.alias_class];
      use.is_written |= op != Op::Load;
      use.is_own &= !array.shifted_alias && array.rank() >= counters.size() &&
                    std::ranges::equal(f.indices(value).first(counters.size()), counters);
      use.is_total &= op == Op::Atomic && array.rank() == 0 && std::exchange(use.loop, loop).value_or(loop) == loop;
    });
    return is_plain && nodes_ <= kMaxNodes && uses_.size() <= kMaxArrays &&
           std::ranges::all_of(uses_, [](const auto& entry) {
             return !entry.second.is_written || entry.second.is_own || entry.second.is_total;
           });
  }

 private:
  struct Use {
    bool is_written = false;
    bool is_own = true;    // each iteration touches only the element at its own index
    bool is_total = true;  // a scalar that just one of the loops combines into
    std::optional<Value> loop;
  };

  std::map<ArrayId, Use> uses_;  // by alias class
  size_t nodes_ = 0;
};

// The loops that join each first one.
std::map<Value, Values> find_groups(const Function& f) {
  std::map<Value, Values> groups;
  Footprint footprint;
  Value first = kNoValue;
  for (const Value value : f.body.nodes) {
    if (info(f[value].op).effect == Effect::Pure) continue;
    const bool is_loop = f[value].op == Op::Parallel;
    if (is_loop && first != kNoValue && std::ranges::equal(f.operands(first), f.operands(value)) &&
        footprint.add(f, value)) {
      groups[first].push_back(value);
    } else {
      footprint = {};
      first = is_loop && footprint.add(f, value) ? value : kNoValue;
    }
  }
  return groups;
}

class LoopFusion : public Rewriter {
 public:
  LoopFusion(Function& function, std::map<Value, Values> groups) : Rewriter(function), groups_(std::move(groups)) {}

 private:
  // A group runs where its last loop stood, after all the values that it needs.
  void rewrite(Value value) override {
    if (groups_.contains(value)) open_ = value;
    if (open_ == kNoValue || old[value].op != Op::Parallel) return copy(value);
    if (value != groups_.at(open_).back()) return;
    const Value first = std::exchange(open_, kNoValue);
    open_like(old.region(first));
    rewrite_nodes(old.region(first).nodes);
    for (const Value loop : groups_.at(first)) {
      map(old.region(loop).params, mapped(old.region(first).params));
      rewrite_nodes(old.region(loop).nodes);
    }
    b.location = old[first].location;
    b.make_control(Op::Parallel, mapped(old.operands(first)), b.close_region());
  }

  std::map<Value, Values> groups_;
  Value open_ = kNoValue;
};

}  // namespace

void fuse_loops(Function& function) {
  std::map<Value, Values> groups = find_groups(function);
  if (!groups.empty()) LoopFusion(function, std::move(groups)).run();
}

}  // namespace qd::ir

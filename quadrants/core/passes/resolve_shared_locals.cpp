#include <algorithm>
#include <map>
#include <set>

#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class SharedLocals : public Rewriter {
 public:
  explicit SharedLocals(Function& function) : Rewriter(function), uses_(function.count_uses()) {
    for (const Value value : old.body.nodes) {
      if (old[value].op == Op::Declare) top_level_.insert(old[value].imm);
      if (old[value].op == Op::Parallel) examine(value);
    }
  }

 private:
  struct Accesses {
    Values loads;
    Values writes;
  };
  // A Store of min or max, `combine`, over `load` and other values.
  struct RunningExtreme {
    Value load;
    Combine combine;
  };

  // The load of the stored element, if it reaches the Store through nothing but unshared `op` nodes.
  Value own_load(Value value, Op op, Value store, int depth = 0) const {
    if (uses_[value] != 1 || depth > 16) return kNoValue;
    if (old[value].op == Op::Load) {
      const bool same = old[value].imm == old[store].imm && std::ranges::equal(old.indices(value), old.indices(store));
      return same ? value : kNoValue;
    }
    if (old[value].op != op) return kNoValue;
    const Value left = own_load(old.operand(value, 0), op, store, depth + 1);
    return left != kNoValue ? left : own_load(old.operand(value, 1), op, store, depth + 1);
  }

  std::optional<RunningExtreme> running_extreme(Value write) const {
    if (old[write].op != Op::Store) return std::nullopt;
    for (const Combine combine : {Combine::Min, Combine::Max}) {
      if (const Value load = own_load(old.stored_value(write), op_of(combine), write)) return {{load, combine}};
    }
    return std::nullopt;
  }

  void make_serial(Value loop, Value load) {
    const std::string reason = "it both reads and writes '" + old.array_of(load).name + "', which its iterations share";
    if (first_block_operation(old, old.region(loop)) != kNoValue) {
      refuse(b.function(), old[load], CompileError::Kind::Other,
             "this loop cannot run in blocks of threads, because " + reason);
    }
    serial_loops_.insert(loop);
    if (old.counters(loop).size() == 1 && old.trip_count(loop) == 1) return;
    b.function().warnings.push_back({"this loop runs serially, because " + reason, old[load].location});
  }

  void examine(Value loop) {
    std::map<ArrayId, Accesses> shared;
    old.walk(old.region(loop), [&](Value value) {
      if (!is_access(old[value].op) || !top_level_.contains(old[value].imm)) return;
      Accesses& accesses = shared[old[value].imm];
      (is_write(old[value].op) ? accesses.writes : accesses.loads).push_back(value);
    });
    std::erase_if(shared, [](const auto& entry) { return entry.second.writes.empty(); });

    std::map<Value, Combine> reduced;
    for (const auto& [array, accesses] : shared) {
      for (const Value write : accesses.writes) {
        if (const auto extreme = running_extreme(write)) reduced[write] = reduced[extreme->load] = extreme->combine;
      }
      for (const Value load : accesses.loads) {
        if (old[load].op == Op::VolatileLoad || reduced.contains(load)) continue;
        make_serial(loop, load);
        return;
      }
    }
    reduced_.merge(reduced);
    for (const auto& [array, accesses] : shared) {
      if (b.function().arrays[array].space == Space::Local) b.function().move_to_frame(array);
    }
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    if (node.op == Op::Declare && b.function().arrays[node.imm].space == Space::Frame) return;
    const auto reduced = reduced_.find(value);
    if (serial_loops_.contains(value)) {
      copy_as_nest(value, 0);
    } else if (reduced == reduced_.end()) {
      copy(value);
    } else if (node.op == Op::Load) {
      map(value, b.constant(identity_of(reduced->second, node.type)));
    } else {
      b.update(Op::Atomic, node.imm, mapped(old.indices(value)), mapped(old.stored_value(value)), reduced->second);
    }
  }

  std::vector<uint32_t> uses_;
  std::set<ArrayId> top_level_;
  std::set<Value> serial_loops_;
  std::map<Value, Combine> reduced_;  // the loads and stores of running extremes
};

}  // namespace

void resolve_shared_locals(Function& function) { SharedLocals(function).run(); }

}  // namespace qd::ir

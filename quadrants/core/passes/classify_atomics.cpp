#include <algorithm>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

constexpr size_t kMaxGroup = 16;

class AtomicClassifier : public Rewriter {
 public:
  AtomicClassifier(Function& function, bool in_order)
      : Rewriter(function), uses_(function.count_uses()), in_order_(in_order) {}

 private:
  // Local arrays, and all memory in a serial task, have one user.
  Usage usage_of(Value access) const {
    if (usage_.reductions.contains(access)) return Usage::Reduced;
    if (usage_.scatters.contains(access)) return Usage::Scattered;
    const auto found = usage_.by_class.find(old.array_of(access).alias_class);
    return found == usage_.by_class.end() ? Usage::Owned : found->second;
  }

  bool is_plain_update(Value value) const {
    if (old[value].op != Op::Atomic) return false;
    if (in_order_ && usage_of(value) != Usage::Reduced && usage_.owned_in_row.contains(old.array_of(value).alias_class))
      return true;
    // A retry loop would hide the conflict that makes its loop serial.
    return usage_of(value) == Usage::Owned || (old.is_scaling(value) && !usage_.conflicts.empty());
  }

  // No target has an instruction for this. Bits are compared, since a NaN equals nothing.
  void scale_by_swapping(Value value) {
    const Node& node = old[value];
    Values operands = mapped(old.indices(value));
    const Value first = b.emit(Op::VolatileLoad, node.type, operands, node.imm);
    const Value factor = mapped(old.stored_value(value));
    const Value expected = b.open_region(std::array{node.type})[0];
    operands.push_back(expected);
    operands.push_back(b.combine(Combine::Mul, expected, factor));
    const Value found = b.emit(Op::CompareSwap, node.type, operands, node.imm);
    const auto bits = [&](Value v) { return node.type == Type::F16 ? b.bit_cast(v, Type::U16) : v; };
    const Value again = b.binary(Op::Ne, bits(found), bits(expected));
    map(value, b.make_control(Op::Loop, std::array{first}, b.close_region({again, found}))[0]);
  }

  // The leading plain updates, of different elements of one array.
  std::span<const Value> leading_group(std::span<const Value> nodes) const {
    size_t size = 0;
    const auto joins = [&](Value next) {
      return is_plain_update(next) && std::ranges::all_of(nodes.first(size), [&](Value member) {
               return old[member].imm == old[next].imm && uses_[member] == 0 && !old.array_of(member).shifted_alias &&
                      are_distinct(old, old.indices(member), old.indices(next));
             });
    };
    while (size < std::min(nodes.size(), kMaxGroup) && joins(nodes[size])) ++size;
    return nodes.first(size);
  }

  // Keeps the loads of a vector's components together, and the stores, so that each can become one wide access.
  void demote(std::span<const Value> group) {
    for (const Value value : group) {
      b.location = old[value].location;
      map(value, b.load(old[value].imm, mapped(old.indices(value))));
    }
    Values updated;
    for (const Value value : group) {
      updated.push_back(b.combine(old[value].combine, mapped(value), mapped(old.stored_value(value))));
    }
    for (size_t i = 0; i < group.size(); ++i) b.store(old[group[i]].imm, mapped(old.indices(group[i])), updated[i]);
  }

  void rewrite_nodes(std::span<const Value> nodes) override {
    while (!nodes.empty()) {
      const auto group = leading_group(nodes);
      if (group.empty()) Rewriter::rewrite_nodes(nodes.first(1));
      demote(group);
      nodes = nodes.subspan(std::max<size_t>(group.size(), 1));
    }
  }

  void examine(Value loop) {
    usage_ = memory_usage(old, loop, uses_);
    if (usage_.conflicts.empty() || (old.counters(loop).size() == 1 && old.trip_count(loop) == 1)) return;
    const Value load = usage_.conflicts.front();
    b.function().warnings.push_back({"this loop runs serially, because it reads elements of '" +
                                         old.array_of(load).name +
                                         "' that its other iterations write; use atomics or a second array, or say "
                                         "qd.loop_config(serialize=True)",
                                     old[load].location});
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    if (node.op == Op::Task) usage_ = {};
    if (node.op == Op::Parallel) examine(value);
    const Usage usage = node.op == Op::Atomic ? usage_of(value) : Usage::Contended;
    if (usage == Usage::Reduced || usage == Usage::Scattered) {
      b.emit(usage == Usage::Reduced ? Op::Reduce : Op::Scatter, Type::Void, mapped(old.operands(value)), node.imm,
             node.combine);
    } else if (old.is_scaling(value)) {
      scale_by_swapping(value);
    } else {
      copy(value);
    }
  }

  std::vector<uint32_t> uses_;
  bool in_order_;
  MemoryUsage usage_;
};

}  // namespace

void classify_atomics(Function& function, bool in_order) { AtomicClassifier(function, in_order).run(); }

}  // namespace qd::ir

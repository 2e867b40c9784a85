#include <algorithm>
#include <map>
#include <set>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Up to this size, a chain of selects beats memory for a run-time index.
constexpr int64_t kMaxSelectedElements = 16;

class Promotion : public Rewriter {
 public:
  explicit Promotion(Function& function) : Rewriter(function), in_memory_(old.arrays.size()) {
    old.walk(old.body, [&](Value value) {
      if (!is_access(old[value].op) || old.array_of(value).space != Space::Local) return;
      const bool fixed = std::ranges::all_of(old.indices(value), [&](Value i) { return old[i].op == Op::Const; });
      if (!fixed && old.array_of(value).element_count() > kMaxSelectedElements) in_memory_[old[value].imm] = true;
    });
    for (ArrayId id = 0; id < old.arrays.size(); ++id) {
      const Array& array = old.arrays[id];
      if (array.space != Space::Local) in_memory_[id] = true;
      first_slot_.push_back(slots_.size());
      if (!in_memory_[id]) slots_.resize(slots_.size() + array.element_count(), Slot{.type = array.type});
    }
    first_slot_.push_back(slots_.size());
  }

 private:
  // One element of a promoted array.
  struct Slot {
    Type type;
    Value value = kNoValue;
    size_t depth = 0;  // of its declaration
  };
  using Changes = std::map<size_t, Value>;

  void set(size_t slot, Value value) {
    undo_.emplace_back(slot, slots_[slot].value);
    slots_[slot].value = value;
  }

  // Undoes the writes since `mark`, and returns what they had left in the slots that outlive the region just closed.
  Changes roll_back(size_t mark) {
    Changes changes;
    for (; undo_.size() > mark; undo_.pop_back()) {
      const auto [slot, previous] = undo_.back();
      if (slots_[slot].depth <= b.depth()) changes.try_emplace(slot, slots_[slot].value);
      slots_[slot].value = previous;
    }
    return changes;
  }

  // The slots that an access with these indices may name, as `function` sees them.
  void candidates(const Function& function, const Array& array, std::span<const Value> indices, size_t slot,
                  std::vector<size_t>& found) const {
    if (indices.empty()) {
      found.push_back(slot);
      return;
    }
    const Axis& axis = array.axes[array.rank() - indices.size()];
    const auto fixed = function.integer(indices[0]);
    const int64_t end = std::min(fixed ? *fixed + 1 : axis.extent, axis.extent);
    for (int64_t i = std::max<int64_t>(fixed.value_or(0), 0); i < end; ++i) {
      candidates(function, array, indices.subspan(1), slot + i * axis.stride / size_of(array.type), found);
    }
  }

  Value names_slot(ArrayId id, std::span<const Value> indices, size_t slot) {
    const Array& array = old.arrays[id];
    const auto offset = static_cast<int64_t>(slot - first_slot_[id]) * size_of(array.type);
    Value condition = b.boolean(true);
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t coordinate = offset / array.axes[i].stride % array.axes[i].extent;
      condition = b.binary(Op::And, condition, b.binary_constant(Op::Eq, indices[i], coordinate));
    }
    return condition;
  }

  void rewrite_access(Value access) {
    const Node& node = old[access];
    const Values indices = mapped(old.indices(access));
    std::vector<size_t> slots;
    candidates(b.function(), old.array_of(access), indices, first_slot_[node.imm], slots);
    Value current = b.undef(old.array_of(access).type);
    for (size_t i = 0; i < slots.size() && node.op != Op::Store; ++i) {
      current = b.select(names_slot(node.imm, indices, slots[i]), slots_[slots[i]].value, current);
    }
    map(access, current);
    if (!is_write(node.op)) return;
    Value next = mapped(old.stored_value(access));
    if (node.op == Op::Atomic) next = b.combine(node.combine, current, next);
    if (node.op == Op::CompareSwap) {
      next = b.select(b.binary(Op::Eq, current, mapped(old.operand(access, indices.size()))), next, current);
    }
    for (const size_t slot : slots) set(slot, b.select(names_slot(node.imm, indices, slot), next, slots_[slot].value));
  }

  void rewrite_if(Value node, Value condition) {
    const Control& control = old.control(node);
    std::array<Region, 2> arms;
    std::array<Changes, 2> changes;
    std::set<size_t> changed;
    for (size_t i = 0; i < 2; ++i) {
      const size_t mark = undo_.size();
      arms[i] = copy_region(control.regions[i]);
      changes[i] = roll_back(mark);
      for (const auto& [slot, value] : changes[i]) changed.insert(slot);
    }
    for (const size_t slot : changed) {
      for (size_t i = 0; i < 2; ++i)
        arms[i].yields.push_back(changes[i].try_emplace(slot, slots_[slot].value).first->second);
    }
    finish(node, b.make_if(condition, std::move(arms[0]), std::move(arms[1])), changed);
  }

  std::set<size_t> carried_slots(const Region& body) const {
    std::set<ArrayId> declared_inside;
    std::vector<size_t> slots;
    old.walk(body, [&](Value value) {
      const Node& node = old[value];
      if (node.op == Op::Declare) declared_inside.insert(node.imm);
      if (is_write(node.op) && !in_memory_[node.imm] && !declared_inside.contains(node.imm)) {
        candidates(old, old.array_of(value), old.indices(value), first_slot_[node.imm], slots);
      }
    });
    return {slots.begin(), slots.end()};
  }

  void rewrite_loop(Value node) {
    const Region& body = old.region(node);
    const std::set<size_t> carried = carried_slots(body);
    Values operands = mapped(old.operands(node));
    std::vector<Type> types;
    for (const size_t slot : carried) {
      operands.push_back(slots_[slot].value);
      types.push_back(slots_[slot].type);
    }
    const size_t mark = undo_.size();
    const Values params = open_like(body, types);
    auto param = params.begin();
    for (const size_t slot : carried) set(slot, *param++);
    rewrite_nodes(body.nodes);
    Region region = b.close_region(mapped(body.yields));
    for (const size_t slot : carried) region.yields.push_back(slots_[slot].value);
    roll_back(mark);
    finish(node, b.make_control(old[node].op, operands, std::move(region)), carried);
  }

  // A rebuilt control node's results are the old node's, then one for each slot.
  void finish(Value node, const Values& results, const std::set<size_t>& slots) {
    map(old.control(node).results, results);
    size_t next = old.control(node).results.size();
    for (const size_t slot : slots) set(slot, results[next++]);
  }

  void rewrite_declare(Value node) {
    const ArrayId id = old[node].imm;
    for (size_t slot = first_slot_[id]; slot < first_slot_[id + 1]; ++slot) {
      slots_[slot].value = b.undef(slots_[slot].type);
      slots_[slot].depth = b.depth();
    }
    if (!in_memory_[id]) return;
    // A top-level array may be used by several tasks.
    if (b.depth() > 0) {
      copy(node);
    } else if (b.function().arrays[id].space == Space::Local) {
      b.function().move_to_frame(id);
    }
  }

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (op == Op::Declare) {
      rewrite_declare(value);
    } else if (is_access(op) && !in_memory_[old[value].imm]) {
      rewrite_access(value);
    } else if (is_loop(op)) {
      rewrite_loop(value);
    } else if (op == Op::If && b.function()[mapped(old.operand(value, 0))].op != Op::Const) {
      rewrite_if(value, mapped(old.operand(value, 0)));
    } else {
      copy(value);
    }
  }

  std::vector<bool> in_memory_;
  std::vector<size_t> first_slot_;
  std::vector<Slot> slots_;
  std::vector<std::pair<size_t, Value>> undo_;
};

}  // namespace

void promote_locals(Function& function) { Promotion(function).run(); }

}  // namespace qd::ir

#include "quadrants/core/autodiff/footprints.h"

#include <algorithm>

#include "quadrants/core/autodiff/prepare.h"

namespace qd::ad {
namespace {

using namespace ir;

constexpr int kMaxDepth = 32;

// Interval arithmetic on indices, as code that runs before the launch.
class Footprints {
 public:
  Footprints(const Function& function, const Activity& activity)
      : f_(function), activity_(activity), b(f_), bounds_(add_parameter(b.function(), "bounds", Type::I64)) {}

  // Returns where the bounds will be, unless they are the same for every launch.
  std::optional<uint32_t> add(const Values& accesses) {
    const Array& array = f_.array_of(accesses.front());
    std::vector<Interval> box;
    for (size_t axis = 0; axis + array.element_rank < array.rank(); ++axis) box.push_back(hull(accesses, axis));
    if (std::ranges::none_of(box, &Interval::is_chosen)) return std::nullopt;
    const uint32_t start = count_;
    for (const Interval& each : box) {
      for (const Value bound : {each.first, each.last}) {
        b.store(bounds_, std::array{b.constant(Type::I32, count_++)}, bound);
      }
    }
    return start;
  }

  void finish(Derived& made) {
    made.bounds = count_;
    if (count_ == 0) return;
    Function& function = made.footprints.emplace(b.finish());
    function.name += "_footprints";
    function.results.clear();
    function.warnings.clear();
    ad::finish(function, {});
  }

 private:
  struct Interval {
    Value first = kNoValue;  // none if it is unknown
    Value last = kNoValue;
    bool is_chosen = false;  // by the arguments, or by memory
  };

  Interval hull(const Values& accesses, size_t axis) {
    Interval all = interval_of(f_.operand(accesses.front(), axis), 0);
    for (const Value access : accesses) {
      const Interval each = interval_of(f_.operand(access, axis), 0);
      if (each.first == kNoValue) return {b.constant(Type::I64, 0), b.constant(Type::I64, INT32_MAX)};
      all = {b.binary(Op::Min, all.first, each.first), b.binary(Op::Max, all.last, each.last),
             all.is_chosen || each.is_chosen};
    }
    return all;
  }

  // The value itself, as both ends, if it is the same throughout the launch.
  Interval uniform(Value value, int depth) {
    if (const auto found = uniform_.find(value); found != uniform_.end()) return found->second;
    const Node& node = f_[value];
    if (info(node.op).effect == Effect::Leaf) {
      const Value leaf = b.leaf(node.op, node.type, node.imm);
      return {leaf, leaf, node.op == Op::Arg};
    }
    if (depth > kMaxDepth || (info(node.op).effect != Effect::Pure && !is_input(value))) return {};
    Values operands;
    bool is_chosen = node.op == Op::Load;
    for (const Value operand : f_.operands(value)) {
      const Interval each = uniform(operand, depth + 1);
      if (each.first == kNoValue) return uniform_[value] = {};
      operands.push_back(each.first);
      is_chosen |= each.is_chosen;
    }
    const Value made = node.op == Op::Load ? guarded_load(node, operands) : b.emit(node.op, node.type, operands);
    return uniform_[value] = {made, made, is_chosen};
  }

  bool is_input(Value load) const {
    if (f_[load].op != Op::Load || is_temporary(f_.array_of(load))) return false;
    const Values& writes = activity_.writes_of(f_[load].imm);
    return writes.empty() || activity_.stage_of(load) < writes.front();
  }

  // In the kernel it may stand under a condition.
  Value guarded_load(const Node& load, const Values& indices) {
    Value is_inside = b.boolean(true);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      is_inside = b.binary(Op::And, is_inside, b.in_range(indices[axis], b.extent(load.imm, axis)));
    }
    b.open_region();
    Region then = b.close_region({b.load(load.imm, indices)});
    return b.make_if(is_inside, std::move(then), {.yields = {b.constant(load.type, 0)}})[0];
  }

  Interval interval_of(Value value, int depth) {
    if (const auto found = intervals_.find(value); found != intervals_.end()) return found->second;
    return intervals_[value] = depth > kMaxDepth ? Interval{} : compute_interval(value, depth + 1);
  }

  Interval compute_interval(Value value, int depth) {
    if (const Interval same = uniform(value, 0); same.first != kNoValue) {
      const Value wide = b.cast(same.first, Type::I64);
      return {wide, wide, same.is_chosen};
    }
    const Op op = f_[value].op;
    const bool is_counter = op == Op::Param && !f_.counter_bounds(value).empty();
    if (!is_counter && op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Min && op != Op::Max) return {};
    const auto operands = is_counter ? f_.counter_bounds(value) : f_.operands(value);
    const Interval x = interval_of(operands[0], depth);
    const Interval y = interval_of(operands[1], depth);
    if (x.first == kNoValue || y.first == kNoValue) return {};
    // A loop from 0 to n is not worth a footprint.
    if (is_counter) return {x.first, b.binary_constant(Op::Sub, y.last, 1), x.is_chosen};
    const Value corner = b.binary(op, x.first, y.first);
    Interval all{corner, corner, x.is_chosen || y.is_chosen};
    for (const Value other :
         {b.binary(op, x.first, y.last), b.binary(op, x.last, y.first), b.binary(op, x.last, y.last)}) {
      all.first = b.binary(Op::Min, all.first, other);
      all.last = b.binary(Op::Max, all.last, other);
    }
    return all;
  }

  const Function& f_;
  const Activity& activity_;
  Builder b;
  ArrayId bounds_;
  uint32_t count_ = 0;
  std::map<Value, Interval> uniform_;
  std::map<Value, Interval> intervals_;
};

}  // namespace

void describe_uses(const Function& f, const Activity& activity, const Replay& replay, Derived& made) {
  f.walk(f.body, [&](Value value) {
    if (is_access(f[value].op) && !is_temporary(f.array_of(value))) made.uses.try_emplace(f[value].imm);
  });
  std::map<ArrayId, Values> loads;
  for (const Value load : replay.loads) loads[f[load].imm].push_back(load);
  const std::map<ArrayId, Hazard> hazards = hazards_of(f, activity, replay.loads);
  Footprints footprints(f, activity);
  for (auto& [array, use] : made.uses) {
    use.needed = loads.contains(array);
    use.read_first = use.needed && hazards.at(array).overwritten;
    use.written = !activity.writes_of(array).empty();
    if (use.needed) use.reads_at = footprints.add(loads[array]);
    if (use.written) use.writes_at = footprints.add(activity.writes_of(array));
  }
  footprints.finish(made);
  for (const auto& [array, kind] : replay.doubts) made.doubts.push_back({array, kind == Replay::Kind::Always});
}

}  // namespace qd::ad

#include "quadrants/core/autodiff/hazards.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/autodiff/adjoints.h"

namespace qd::ad {
namespace {

using namespace ir;

// Past this many pairs of a load and a write, any are taken to meet. That keeps the work linear.
constexpr size_t kMaxPairs = 1 << 22;

class Order {
 public:
  Order(const Function& function, const Activity& activity) : f_(function), activity_(activity) {}

  Hazard between(const Values& loads, const Values& writes) const {
    if (loads.size() * writes.size() > kMaxPairs) return {true, true};
    Hazard hazard;
    for (const Value load : loads) {
      for (const Value write : writes) {
        hazard.computed = hazard.computed || may_follow(write, load);
        hazard.overwritten = hazard.overwritten || may_follow(load, write);
      }
    }
    return hazard;
  }

 private:
  // Whether `second` may run after `first`, and touch the same element.
  bool may_follow(Value first, Value second) const {
    Value outer = activity_.parent(first);
    while (outer != kNoValue && !activity_.contains(outer, second)) outer = activity_.parent(outer);
    if (first < second && !are_in_two_arms(outer, first, second) &&
        !are_distinct(f_, f_.indices(first), f_.indices(second))) {
      return true;
    }
    for (; outer != kNoValue; outer = activity_.parent(outer)) {
      if (is_loop(f_[outer].op) && !misses_in_later_rounds(outer, first, second)) return true;
    }
    return false;
  }

  bool are_in_two_arms(Value control, Value first, Value second) const {
    if (control == kNoValue || f_[control].op != Op::If || f_.region(control).nodes.empty()) return false;
    const Value end = f_.region(control).nodes.back();
    return first <= end && end < second;
  }

  bool is_fixed_in(Value loop, Value value) const {
    return value == kNoValue || info(f_[value].op).effect == Effect::Leaf || !activity_.contains(loop, value);
  }

  // 1 if `value` goes up by one in each round, -1 if it goes down, and otherwise 0.
  int direction_in(Value loop, Value value) const {
    if (f_[loop].op == Op::For && value == f_.counters(loop)[0]) return 1;
    const Op op = f_[value].op;
    if (op == Op::Neg) return -direction_in(loop, f_.operand(value, 0));
    if (op != Op::Add && op != Op::Sub) return 0;
    if (is_fixed_in(loop, f_.operand(value, 1))) return direction_in(loop, f_.operand(value, 0));
    if (!is_fixed_in(loop, f_.operand(value, 0))) return 0;
    return direction_in(loop, f_.operand(value, 1)) * (op == Op::Add ? 1 : -1);
  }

  bool misses_in_later_rounds(Value loop, Value first, Value second) const {
    for (size_t axis = 0; axis < f_.array_of(first).rank(); ++axis) {
      const Displacement earlier = displacement_of(f_, f_.operand(first, axis));
      const Displacement later = displacement_of(f_, f_.operand(second, axis));
      if (earlier.base != later.base) continue;
      const int64_t lead = later.offset - earlier.offset;
      if (is_fixed_in(loop, earlier.base)) {
        if (lead != 0) return true;
      } else if (const int direction = direction_in(loop, earlier.base); direction != 0 && lead * direction >= 0) {
        return true;
      }
    }
    return false;
  }

  const Function& f_;
  const Activity& activity_;
};

// Replaying one array may need the passing values of another. `kind_of` decides on an array with a hazard.
void grow(const Function& f, const Activity& activity, const Values& effects, Replay& replay, auto&& kind_of) {
  const Activity::Set needed = activity.needed(kNoValue, effects);
  Values roots = parameter_loads(f, needed);
  for (bool grew = true; std::exchange(grew, false);) {
    replay.loads = parameter_loads(f, activity.closure(roots));
    for (const auto& [array, hazard] : hazards_of(f, activity, replay.loads)) {
      if (replay.doubts.contains(array)) continue;
      const std::optional<Replay::Kind> kind = kind_of(array, hazard);
      if (!kind) continue;
      replay.doubts[array] = *kind;
      std::ranges::copy(roots_of(f, activity, array, *kind), std::back_inserter(roots));
      grew = true;
    }
  }
  std::ranges::copy_if(replay.loads, std::back_inserter(replay.logged),
                       [&](Value load) { return needed[load] && replay.doubts.contains(f[load].imm); });
}

bool can_rehearse(const Function& f, const Activity& activity, ArrayId array, Replay::Kind kind) {
  return first_unrepeatable(f, activity.closure(roots_of(f, activity, array, kind))) == kNoValue;
}

}  // namespace

Values parameter_loads(const Function& f, const Activity::Set& set) {
  Values loads;
  f.walk(f.body, [&](Value value) {
    if (f[value].op == Op::Load && set[value] && !is_temporary(f.array_of(value))) loads.push_back(value);
  });
  return loads;
}

std::map<ArrayId, Hazard> hazards_of(const Function& f, const Activity& activity, const Values& loads) {
  std::map<ArrayId, Values> by_array;
  for (const Value load : loads) by_array[f[load].imm].push_back(load);
  std::map<ArrayId, Hazard> hazards;
  for (const auto& [array, its] : by_array) hazards[array] = Order(f, activity).between(its, activity.writes_of(array));
  return hazards;
}

Values roots_of(const Function& f, const Activity& activity, ArrayId array, Replay::Kind kind) {
  if (kind != Replay::Kind::Refused) return activity.writes_of(array);
  Values roots;
  for (const Value write : activity.writes_of(array)) {
    roots.push_back(activity.parent(write));
    std::ranges::copy(f.indices(write), std::back_inserter(roots));
  }
  return roots;
}

Replay plan_on_tape(const Function& f, const Activity& activity) {
  Replay replay;
  grow(f, activity, {}, replay, [&](ArrayId array, Hazard hazard) {
    const bool replays =
        hazard.computed && hazard.overwritten && can_rehearse(f, activity, array, Replay::Kind::Always);
    return replays ? std::optional(Replay::Kind::Always) : std::nullopt;
  });
  return replay;
}

Replay plan_by_hand(const Function& f, const Activity& activity, const Values& effects) {
  using enum Replay::Kind;
  const auto is_executed = [&](ArrayId array) { return !effects.empty() && !activity.is_active_array(array); };
  const auto is_in_doubt = [&](const auto& entry) {
    return entry.second.overwritten && (entry.second.computed || is_executed(entry.first));
  };
  Replay replay;
  if (std::ranges::none_of(hazards_of(f, activity, parameter_loads(f, activity.needed())), is_in_doubt)) return replay;
  grow(f, activity, effects, replay, [&](ArrayId array, Hazard hazard) -> std::optional<Replay::Kind> {
    // The rehearsal must see what the reverse will, or they might take different branches.
    if (is_executed(array) && (hazard.computed || hazard.overwritten)) return Always;
    for (const Replay::Kind kind : {IfOverwritten, Refused}) {
      if (hazard.computed && hazard.overwritten && can_rehearse(f, activity, array, kind)) return kind;
    }
    return std::nullopt;
  });
  return replay;
}

Value passing_load_of_alias(const Function& f, const Activity& activity) {
  const Activity::Set needed = activity.needed();
  struct Class {
    std::set<ArrayId> arrays;
    Values loads;
    Values writes;
  };
  std::map<ArrayId, Class> classes;
  f.walk(f.body, [&](Value value) {
    if (!is_access(f[value].op) || is_temporary(f.array_of(value)) || f.array_of(value).shifted_alias) return;
    if (!is_write(f[value].op) && !needed[value]) return;
    Class& its = classes[f.array_of(value).alias_class];
    its.arrays.insert(f[value].imm);
    (is_write(f[value].op) ? its.writes : its.loads).push_back(value);
  });
  for (const Class& each : classes | std::views::values) {
    if (each.arrays.size() < 2) continue;
    const Hazard hazard = Order(f, activity).between(each.loads, each.writes);
    if (hazard.computed && hazard.overwritten) return each.loads.front();
  }
  return kNoValue;
}

}  // namespace qd::ad

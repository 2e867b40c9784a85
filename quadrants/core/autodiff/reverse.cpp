// The two ways to use reverse mode: by hand, and from a tape.
#include <algorithm>
#include <memory>
#include <utility>

#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/autodiff/adjoints.h"
#include "quadrants/core/autodiff/footprints.h"
#include "quadrants/core/autodiff/hazards.h"
#include "quadrants/core/autodiff/prepare.h"
#include "quadrants/core/autodiff/rehearsal.h"
#include "quadrants/core/ir/parameters.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

void require_repeatable(const Function& f, const Activity::Set& needed) {
  const Value value = first_unrepeatable(f, needed);
  if (value == kNoValue) return;
  const Op op = f[value].op;
  if (is_block_operation(op) || (is_access(op) && f.array_of(value).space == Space::Shared)) {
    refuse(f, f[value], CompileError::Kind::Other, "a loop whose threads work together in blocks cannot be reversed");
  }
  const std::string what = op == Op::Random  ? "this random number"
                           : op == Op::Clock ? "this time"
                                             : "what this operation found in '" + f.array_of(value).name + "'";
  refuse(
      f, f[value], CompileError::Kind::Other,
      "the gradient needs " + what + ", which cannot be computed again; store it in an array, in a kernel of its own");
}

// Depends on both the value and its place. The mixing is MurmurHash3's finaliser.
Value hash_of(Builder& b, const Values& indices, Value value) {
  const auto times = [&](Value x, int64_t factor) { return b.binary_constant(Op::Mul, x, factor); };
  const auto fold = [&](Value x, int shift) { return b.binary(Op::Xor, x, b.binary_constant(Op::Shr, x, shift)); };
  const int bits = bits_of(b.type_of(value));
  value = b.bit_cast(value, make_type(TypeKind::Unsigned, bits));
  Value hash = b.cast(bits == 64 ? fold(times(fold(value, 32), 0x2545F4914F6CDD1D), 32) : value, Type::U32);
  Value place = b.constant(Type::U32, 1);
  for (const Value index : indices) place = times(b.binary(Op::Add, place, b.cast(index, Type::U32)), 0x9E3779B1);
  hash = times(fold(b.binary(Op::Add, hash, place), 16), 0x85EBCA6B);
  return fold(times(fold(hash, 13), 0xC2B2AE35), 16);
}

// The loads that are summed up: one sum for each array and line, up to a few lines.
class Sums {
 public:
  Sums(const Function& f, const Values& loads, Checksums where) : where_(where) {
    constexpr size_t kMaxLines = 4;
    std::map<ArrayId, std::map<uint32_t, size_t>> lines;
    for (const Value value : loads) {
      auto& of_array = lines[f[value].imm];
      if (of_array.size() < kMaxLines && of_array.emplace(f[value].location, first_loads.size()).second) {
        first_loads.push_back(f[value]);
      }
      const auto line = of_array.find(f[value].location);
      sum_of[value] = (line == of_array.end() ? of_array.begin() : line)->second;
    }
  }

  Values place(Builder& b, size_t sum) const {
    return {b.binary_constant(Op::Add, b.leaf(Op::Arg, Type::I32, where_.offset_slot), static_cast<int64_t>(sum))};
  }
  ArrayId array() const { return where_.array; }

  std::map<Value, size_t> sum_of;
  std::vector<Node> first_loads;

 private:
  Checksums where_;
};

class Summing : public Rewriter {
 public:
  Summing(Function& function, const Sums& sums) : Rewriter(function), sums_(sums) {}

 private:
  void rewrite_nodes(std::span<const Value> nodes) override {
    for (const auto run : runs_of(old, nodes)) {
      Rewriter::rewrite_nodes(run);
      for (const Value load : run) {
        const auto sum = sums_.sum_of.find(load);
        if (sum == sums_.sum_of.end()) continue;
        b.update(Op::Atomic, sums_.array(), sums_.place(b, sum->second),
                 hash_of(b, mapped(old.indices(load)), mapped(load)));
      }
    }
  }

  const Sums& sums_;
};

// Whether a product is fused into a sum depends on the code around it. Where that could change which elements are read,
// it is fused in neither kernel.
class Unfusing : public Rewriter {
 public:
  Unfusing(Function& function, Activity::Set decisive) : Rewriter(function), decisive_(std::move(decisive)) {}

 private:
  void rewrite(Value value) override {
    copy(value);
    if (decisive_[value] && old[value].op == Op::Mul && is_float(old.type_of(value))) {
      map(value, b.binary(Op::Attach, mapped(value), mapped(value)));
    }
  }

  Activity::Set decisive_;
};

// The loads of arrays with gradients, all of which a strict tape watches.
Values active_loads(const Function& f, const Activity& activity) {
  Values loads = parameter_loads(f, Activity::Set(f.nodes.size(), true));
  std::erase_if(loads, [&](Value load) { return !activity.is_active_array(f[load].imm); });
  return loads;
}

// The writes to constant arrays. If one cannot be repeated, all are left as the kernel left them.
Values effects_of(const Function& f, const Activity& activity) {
  Values writes;
  f.walk(f.body, [&](Value value) {
    if (is_write(f[value].op) && !is_temporary(f.array_of(value)) && !activity.is_active_array(f[value].imm)) {
      writes.push_back(value);
    }
  });
  return first_unrepeatable(f, activity.closure(writes)) == kNoValue ? writes : Values{};
}

FirstSweep verification(const Sums& sums, Values loads) {
  const auto totals = std::make_shared<std::map<size_t, ArrayId>>();
  const auto add = [&sums, totals](Builder& b, Value load, const Values& indices, Value value) {
    if (!sums.sum_of.contains(load)) return;
    const size_t sum = sums.sum_of.at(load);
    if (!totals->contains(sum)) (*totals)[sum] = b.declare_scalar(Type::U32, 0, b.constant(Type::U32, 0));
    b.update(Op::Atomic, totals->at(sum), {}, hash_of(b, indices, value));
  };
  const auto compare = [&sums, totals](Builder& b) {
    for (const auto& [sum, total] : *totals) {
      const Node& load = sums.first_loads[sum];
      const Value same = b.binary(Op::Eq, b.load(total), b.load(sums.array(), sums.place(b, sum)));
      b.emit(Op::Check, Type::Void, std::array{same}, b.function().sites.size());
      const std::string text = "the gradient needs the values of '" + b.function().arrays[load.imm].name +
                               "' that were read here, but they have been overwritten since";
      b.function().sites.push_back({SiteKind::Assertion, Message{}.add_text(text), load.location});
    }
  };
  return {std::move(loads), add, compare};
}

}  // namespace

Derived reverse(Function traced, const Options& options) {
  prepare(traced, options, Mode::Reverse);
  const auto plan = [&](const Activity& activity) {
    return plan_by_hand(traced, activity, effects_of(traced, activity));
  };
  Derived made;
  Activity::Set decisive;
  {
    const Activity activity(traced, options);
    require_repeatable(traced, activity.needed());
    if (const Replay replay = plan(activity); !replay.doubts.empty()) decisive = activity.closure(replay.loads);
  }
  if (!decisive.empty()) {
    Unfusing(traced, std::move(decisive)).run();
    const Activity activity(traced, options);
    const Replay replay = plan(activity);
    describe_uses(traced, activity, replay, made);
    made.rehearsal = rehearsal_of(traced, activity, options, replay, {});
    read_from_log(traced, activity, replay);
  }
  make_adjoint(traced, options, {.effects = effects_of(traced, Activity(traced, options))});
  made.reverse = std::move(traced);
  return made;
}

void require_separate(Function traced, const Options& options, std::span<const Layout> layouts) {
  Function merged = traced;
  prepare(traced, options, Mode::Reverse);
  assume_layouts(traced, layouts);
  // A launch does not compare the arrays that it leaves alone.
  Options merging = options;
  std::map<ArrayId, ArrayId> first_of_class;
  for (const auto& [array, gradient] : options.derivatives) {
    const Array& its = traced.arrays[gradient];
    traced.arrays[array].alias_class = its.alias_class;
    if (its.shifted_alias) continue;
    const ArrayId first = first_of_class.try_emplace(its.alias_class, array).first->second;
    const bool is_alike = traced.arrays[first].rank() == its.rank() && traced.arrays[first].type == its.type;
    if (first != array && is_alike) merging.repeats[array] = first;
  }
  if (!merging.repeats.empty()) prepare(merged, merging, Mode::Reverse);  // for what it refuses
  const Activity activity(traced, options);
  const Value load = passing_load_of_alias(traced, activity);
  if (load == kNoValue) return;
  refuse(traced, traced[load], CompileError::Kind::Other,
         "'" + traced.array_of(load).name +
             "' is passed twice, and is written both before and after the gradient needs it; pass it once");
}

Derived record(Function traced, const Options& options, Checksums where, bool strict) {
  Derived made{.companions = prepare(traced, options, Mode::Reverse)};
  const auto plan = [&](const Activity& activity) {
    if (!strict) return plan_on_tape(traced, activity);
    return Replay{.loads = parameter_loads(traced, activity.needed(kNoValue, active_loads(traced, activity)))};
  };
  {
    const Activity activity(traced, options);
    Unfusing(traced, activity.closure(plan(activity).loads)).run();
  }
  const Activity activity(traced, options);
  const Replay replay = plan(activity);
  require_repeatable(traced, activity.needed(kNoValue, replay.loads));
  describe_uses(traced, activity, replay, made);

  // Replayed sums may be rounded in another order. The tape saves all that the launch touches of their arrays.
  Values summed = replay.loads;
  std::erase_if(summed, [&](Value load) { return replay.doubts.contains(traced[load].imm); });
  const Sums sums(traced, summed, where);
  made.checksums = sums.first_loads.size();
  Summing(made.forward.emplace(traced), sums).run();
  finish(*made.forward, {});

  const auto propagates = [&](Value value) { return activity.propagates(value); };
  if (replay.loads.empty() && std::ranges::none_of(traced.body.nodes, propagates)) return made;
  FirstSweep first = verification(sums, std::move(summed));
  if (!replay.doubts.empty()) {
    made.rehearsal = rehearsal_of(traced, activity, options, replay, std::exchange(first, {}));
    read_from_log(traced, activity, replay);
  }
  make_adjoint(traced, options, first);
  made.reverse = std::move(traced);
  return made;
}

}  // namespace qd::ad

// The two ways to use reverse mode: by hand, and from a tape.
#include <algorithm>
#include <memory>
#include <ranges>

#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/autodiff/adjoints.h"
#include "quadrants/core/autodiff/checkpoints.h"
#include "quadrants/core/autodiff/overwrites.h"
#include "quadrants/core/autodiff/prepare.h"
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
  Sums(const Function& f, const Activity::Set& needed, Checksums where) : where_(where) {
    constexpr size_t kMaxLines = 4;
    std::map<ArrayId, std::map<uint32_t, size_t>> lines;
    f.walk(f.body, [&](Value value) {
      if (f[value].op != Op::Load || !needed[value] || is_temporary(f.array_of(value))) return;
      auto& of_array = lines[f[value].imm];
      if (of_array.size() < kMaxLines && of_array.emplace(f[value].location, first_loads.size()).second) {
        first_loads.push_back(f[value]);
      }
      const auto line = of_array.find(f[value].location);
      sum_of[value] = (line == of_array.end() ? of_array.begin() : line)->second;
    });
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

// A field of rank 0 that is both read and written, such as a running maximum, is kept in a variable. Its passing values
// can then be computed again, and a tape need only save the first.
class Localising : public Rewriter {
 public:
  Localising(Function& function, const Options& options) : Rewriter(function) {
    std::map<ArrayId, Values> users;
    old.walk(old.body, [&](Value value) {
      if (names_array(old[value].op) && !is_temporary(old.array_of(value))) users[old[value].imm].push_back(value);
    });
    const auto reads = [&](Value value) {
      return old[value].op == Op::Load || (old[value].op == Op::Atomic && old[value].combine != Combine::Add);
    };
    const auto writes = [&](Value value) { return is_write(old[value].op); };
    const auto is_plain = [&](Value value) { return old[value].op == Op::Load || writes(value); };
    for (const auto& [id, uses] : users) {
      const Array& array = old.arrays[id];
      const auto may_overlap = [&, self = id](ArrayId other) {
        return !old.arrays[other].is_field || (other != self && old.arrays[other].alias_class == array.alias_class);
      };
      if (options.derivatives.contains(id) && array.rank() == array.element_rank &&
          std::ranges::all_of(uses, is_plain) && std::ranges::any_of(uses, reads) &&
          std::ranges::any_of(uses, writes) && std::ranges::none_of(users | std::views::keys, may_overlap)) {
        variables_[id] = 0;
      }
    }
  }

 private:
  void rewrite_nodes(std::span<const Value> nodes) override {
    if (nodes.data() != old.body.nodes.data()) return Rewriter::rewrite_nodes(nodes);
    for (auto& [field, variable] : variables_) {
      const Array& array = old.arrays[field];
      variable = b.declare(array_like(array, Space::Local, array.type, array.name), b.depth());
      copy_elements(variable, variable, field);
    }
    Rewriter::rewrite_nodes(nodes);
    for (const auto& [field, variable] : variables_) copy_elements(variable, field, variable);
  }

  void copy_elements(ArrayId shape, ArrayId to, ArrayId from) {
    for_each_element(b, shape, [&](const Values& indices) { b.store(to, indices, b.load(from, indices)); });
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    if (!is_access(node.op) || !variables_.contains(node.imm)) return copy(value);
    map(value, b.emit(node.op, node.type, mapped(old.operands(value)), variables_.at(node.imm), node.combine));
  }

  std::map<ArrayId, ArrayId> variables_;
};

Values loads_to_sum(const Function& f, const Activity& activity, bool strict) {
  const Activity::Set needed = activity.needed();
  Values loads;
  f.walk(f.body, [&](Value value) {
    if (f[value].op != Op::Load || is_temporary(f.array_of(value))) return;
    if (needed[value] || (strict && activity.is_active_array(f[value].imm))) loads.push_back(value);
  });
  return loads;
}

FirstSweep verification(const Sums& sums, Values loads) {
  const auto totals = std::make_shared<std::map<size_t, ArrayId>>();
  const auto add = [&sums, totals](Builder& b, Value load, const Values& indices, Value value) {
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

Function reverse(Function traced, const Options& options) {
  prepare(traced, options, Mode::Reverse);
  require_repeatable(traced, Activity(traced, options).needed());
  const size_t first_guard = traced.sites.size();
  guard_against_overwrites(traced, options);

  // What cannot be repeated is left as the kernel left it.
  const Activity activity(traced, options);
  Values guards;
  Values writes;
  traced.walk(traced.body, [&](Value value) {
    const Node& node = traced[value];
    if (node.op == Op::Check && node.imm >= first_guard) guards.push_back(value);
    if (is_write(node.op) && !is_temporary(traced.array_of(value)) && !activity.is_active_array(node.imm))
      writes.push_back(value);
  });
  FirstSweep first;
  for (const Values& effects : {guards, writes}) {
    if (first_unrepeatable(traced, activity.closure(effects)) == kNoValue)
      std::ranges::copy(effects, std::back_inserter(first.effects));
  }
  make_adjoint(traced, options, first);
  return traced;
}

Recording record(Function traced, const Options& options, Checksums where, bool strict) {
  if (!strict) Localising(traced, options).run();
  prepare(traced, options, Mode::Reverse);
  {
    const Activity activity(traced, options);
    Unfusing(traced, activity.closure(loads_to_sum(traced, activity, strict))).run();
  }
  const Activity activity(traced, options);
  const Values loads = loads_to_sum(traced, activity, strict);
  const Activity::Set needed = activity.needed(kNoValue, loads);
  require_repeatable(traced, needed);
  const Sums sums(traced, needed, where);
  Recording made{.forward = traced,
                 .checksums = static_cast<uint32_t>(sums.first_loads.size()),
                 .uses = array_uses(traced, activity, needed)};
  Summing(made.forward, sums).run();
  finish(made.forward, {});
  if (!loads.empty() ||
      std::ranges::any_of(traced.body.nodes, [&](Value value) { return activity.propagates(value); })) {
    make_adjoint(traced, options, verification(sums, loads));
    made.reverse = std::move(traced);
  }
  return made;
}

}  // namespace qd::ad

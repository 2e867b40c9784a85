#include "quadrants/core/autodiff/rehearsal.h"

#include <algorithm>
#include <ranges>

#include "quadrants/core/autodiff/prepare.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

constexpr int64_t kIsVoid = 1;
constexpr int64_t kFirstFlag = 2;

Type word_type(Type type) { return make_type(TypeKind::Unsigned, bits_of(type)); }

// Each round of a loop has a block in the log, with a slot for each logged load and for each loop inside it, which says
// where that loop's blocks are. Those of a counted loop lie together, slot by slot. Other loops link theirs.
class LogWalk : public Rewriter {
 protected:
  LogWalk(Function& function, const Activity& activity, const Replay& replay)
      : Rewriter(function), activity(activity), log(add_parameter(b.function(), {}, Type::U64)) {
    for (Value value : replay.logged) {
      while (value != kNoValue && !slots_.contains(value)) {
        Value loop = activity.parent(value);
        while (loop != kNoValue && old[loop].op == Op::If) loop = activity.parent(loop);
        slots_[value] = sizes_[loop]++;
        value = loop;
      }
    }
    block_ = {b.constant(Type::I32, 0), b.constant(Type::I32, 1)};
  }

  // The start of so many words, which the word at `link` points to.
  virtual Value blocks_at(Value link, Value words) = 0;

  virtual Value goes_on(Value /*loop*/, Value condition) { return condition; }

  bool has_slot(Value value) const { return slots_.contains(value); }
  int64_t top_size() { return sizes_[kNoValue]; }
  Value position_of(Value value) {
    return b.binary(Op::Add, block_.start, b.binary_constant(Op::Mul, block_.stride, slots_.at(value)));
  }
  // A log that is too short is still safe to use.
  std::array<Value, 1> within(ArrayId array, Value position) {
    const Value last = b.cast(b.binary_constant(Op::Sub, b.extent(array, 0), 1), Type::U32);
    return {b.cast(b.binary(Op::Min, b.cast(position, Type::U32), last), Type::I32)};
  }

  void copy_loop(Value loop) {
    const Region& body = old.region(loop);
    const Values operands = mapped(old.operands(loop));
    const Block outer = block_;
    const int64_t size = sizes_[loop];
    if (size == 0) {
      open_like(body);
    } else if (old[loop].op == Op::Parallel || (old[loop].op == Op::For && old.integer(body.yields[0]) == 1)) {
      Values trips;
      Value rounds = b.constant(Type::I64, 1);
      for (size_t axis = 0; axis < old.counters(loop).size(); ++axis) {
        const Value begin = operands[2 * axis];
        trips.push_back(b.binary(Op::Sub, b.binary(Op::Max, begin, operands[2 * axis + 1]), begin));
        rounds = b.binary(Op::Mul, rounds, b.cast(trips.back(), Type::I64));
      }
      const Value start = blocks_at(position_of(loop), b.binary_constant(Op::Mul, rounds, size));
      const Value stride = b.cast(rounds, Type::I32);
      open_like(body);
      Value round = b.constant(Type::I32, 0);
      for (size_t axis = 0; axis < trips.size(); ++axis) {
        const Value step = b.binary(Op::Sub, mapped(body.params[axis]), operands[2 * axis]);
        round = b.binary(Op::Add, b.binary(Op::Mul, round, trips[axis]), step);
      }
      block_ = {b.binary(Op::Add, start, round), stride};
    } else {
      const ArrayId link = b.declare_scalar(Type::I32, b.depth());
      b.store(link, {}, position_of(loop));
      open_like(body);
      block_ = {blocks_at(b.load(link), b.constant(Type::I64, size + 1)), b.constant(Type::I32, 1)};
      b.store(link, {}, b.binary_constant(Op::Add, block_.start, size));
    }
    rewrite_nodes(body.nodes);
    Values yields = mapped(body.yields);
    if (!yields.empty()) yields[0] = goes_on(loop, yields[0]);
    Region region = b.close_region(std::move(yields));
    b.location = old[loop].location;
    map(old.control(loop).results, b.make_control(old[loop].op, operands, std::move(region)));
    block_ = outer;
  }

  const Activity& activity;
  ArrayId log;

 private:
  struct Block {
    Value start;
    Value stride;
  };

  std::map<Value, int64_t> slots_;
  std::map<Value, int64_t> sizes_;
  Block block_{};
};

class LogReading : public LogWalk {
 public:
  LogReading(Function& function, const Activity& activity, const Replay& replay)
      : LogWalk(function, activity, replay) {}

 private:
  Value blocks_at(Value link, Value /*words*/) override { return b.cast(b.load(log, within(log, link)), Type::I32); }

  void rewrite(Value value) override { old.is_control(value) && has_slot(value) ? copy_loop(value) : copy(value); }

  void rewrite_nodes(std::span<const Value> nodes) override {
    for (const auto run : runs_of(old, nodes)) {
      Rewriter::rewrite_nodes(run);
      for (const Value load : run) {
        if (old[load].op != Op::Load || !has_slot(load)) continue;
        const Type type = old.type_of(load);
        const Value value = b.bit_cast(b.cast(b.load(log, within(log, position_of(load))), word_type(type)), type);
        map(load, activity.is_active(load) ? b.binary(Op::Attach, value, mapped(load)) : value);
      }
    }
  }
};

class Rehearsing : public LogWalk {
 public:
  Rehearsing(Function& function, const Activity& activity, const Replay& replay, const FirstSweep& also)
      : LogWalk(function, activity, replay),
        also_(also),
        state_(add_parameter(b.function(), {}, Type::I64)),
        marks_(add_parameter(b.function(), {}, Type::U8)) {
    Values roots = replay.logged;
    std::ranges::copy(also.effects, std::back_inserter(roots));
    for (const Value load : parameter_loads(old, activity.needed())) matters_[load] = b.boolean(true);
    for (const ArrayId array : replay.doubts | std::views::keys) {
      const Activity::Set places = activity.closure(roots_of(old, activity, array, Replay::Kind::Refused));
      for (const Value load : parameter_loads(old, places)) matters_[load] = b.boolean(true);
    }
    Value marked = b.constant(Type::I32, 0);
    for (const auto& [array, kind] : replay.doubts) {
      const Value flag = b.constant(Type::I32, std::ssize(doubts_) + kFirstFlag);
      const Value is_replayed = kind == Replay::Kind::IfOverwritten
                                    ? b.binary_constant(Op::Ne, b.load(state_, std::array{flag}), 0)
                                    : b.boolean(kind == Replay::Kind::Always);
      doubts_[array] = {kind, flag, is_replayed, marked};
      if (kind != Replay::Kind::Always) marked = b.binary(Op::Add, marked, size_of_array(array));
      const Values its = roots_of(old, activity, array, kind);
      std::ranges::copy(its, std::back_inserter(roots));
      for (const Value load : parameter_loads(old, activity.closure(its))) {
        matters_[load] = matters_.contains(load) ? b.binary(Op::Or, matters_[load], is_replayed) : is_replayed;
      }
    }
    needed_ = activity.closure(std::move(roots));
  }

  void replace_function() {
    take(b.constant(Type::I64, top_size()));
    rewrite_nodes(old.body.nodes);
    if (also_.at_end) also_.at_end(b);
    old = b.finish();
  }

 private:
  struct Watched {
    Replay::Kind kind;
    Value flag;
    Value is_replayed;
    Value first_mark;
  };

  Value size_of_array(ArrayId array) {
    Value size = b.constant(Type::I32, 1);
    for (size_t axis = 0; axis < old.arrays[array].rank(); ++axis)
      size = b.binary(Op::Mul, size, b.extent(array, axis));
    return size;
  }

  std::array<Value, 1> mark_of(Value access) {
    Value position = b.constant(Type::I32, 0);
    for (size_t axis = 0; axis < old.array_of(access).rank(); ++axis) {
      const Value before = b.binary(Op::Mul, position, b.extent(old[access].imm, axis));
      position = b.binary(Op::Add, before, mapped(old.operand(access, axis)));
    }
    return within(marks_, b.binary(Op::Add, position, doubts_.at(old[access].imm).first_mark));
  }

  Value take(Value words) { return b.update(Op::Atomic, state_, std::array{b.constant(Type::I32, 0)}, words); }

  Value blocks_at(Value link, Value words) override {
    const Value start = take(words);
    b.store(log, within(log, link), b.cast(start, Type::U64));
    return b.cast(start, Type::I32);
  }

  // A loop may wait for a write that is not being replayed.
  Value goes_on(Value loop, Value condition) override {
    if (old[loop].op != Op::Loop) return condition;
    const Value is_void = b.emit(Op::VolatileLoad, Type::I64, std::array{b.constant(Type::I32, kIsVoid)}, state_);
    return b.binary(Op::And, condition, b.binary_constant(Op::Eq, is_void, 0));
  }

  void when(Value condition, auto&& body) {
    if (const auto known = b.function().integer(condition)) return *known != 0 ? body() : void();
    b.open_region();
    body();
    b.make_if(condition, b.close_region());
  }

  void rewrite(Value value) override {
    const bool is_walked = old.is_control(value) && (has_slot(value) || old[value].op == Op::Loop);
    if (needed_[value]) return is_walked ? copy_loop(value) : copy(value);
    for (const Value result : old.is_control(value) ? old.control(value).results : Values{value}) {
      if (old.type_of(result) != Type::Void) map(result, b.undef(old.type_of(result)));
    }
  }

  void after_load(Value load) {
    const Value value = mapped(load);
    if (also_.on_load) also_.on_load(b, load, mapped(old.indices(load)), value);
    if (has_slot(load)) {
      const Value word = b.cast(b.bit_cast(value, word_type(old.type_of(load))), Type::U64);
      b.store(log, within(log, position_of(load)), word);
    }
    const auto doubt = doubts_.find(old[load].imm);
    if (doubt == doubts_.end() || doubt->second.kind == Replay::Kind::Always || !matters_.contains(load)) return;
    when(matters_[load], [&] { b.store(marks_, mark_of(load), b.constant(Type::U8, 1)); });
  }

  void rehearse_writes(std::span<const Value> run, const Watched& doubt) {
    b.location = old[run[0]].location;
    when(doubt.is_replayed, [&] { Rewriter::rewrite_nodes(run); });
    if (doubt.kind == Replay::Kind::Always) return;
    Value marks = b.constant(Type::U8, 0);
    for (const Value write : run) marks = b.binary(Op::Or, marks, b.load(marks_, mark_of(write)));
    if (doubt.kind == Replay::Kind::IfOverwritten) {
      return when(b.binary(Op::And, b.binary_constant(Op::Ne, marks, 0), b.unary(Op::Not, doubt.is_replayed)), [&] {
        for (const Value word : {doubt.flag, b.constant(Type::I32, kIsVoid)}) {
          b.store(state_, std::array{word}, b.constant(Type::I64, 1));
        }
      });
    }
    b.emit(Op::Check, Type::Void, std::array{b.binary_constant(Op::Eq, marks, 0)}, b.function().sites.size());
    const std::string text = "this overwrites a value of '" + old.array_of(run[0]).name +
                             "' that the gradient needs, and that cannot be computed again; write to another array";
    b.function().sites.push_back({SiteKind::Assertion, Message{}.add_text(text), b.location});
  }

  void rewrite_nodes(std::span<const Value> nodes) override {
    for (const auto run : runs_of(old, nodes)) {
      const Node& first = old[run[0]];
      if (is_write(first.op) && doubts_.contains(first.imm)) {
        rehearse_writes(run, doubts_.at(first.imm));
        continue;
      }
      Rewriter::rewrite_nodes(run);
      for (const Value value : run) {
        if (first.op == Op::Load && needed_[value] && !is_temporary(old.array_of(value))) after_load(value);
      }
    }
  }

  const FirstSweep& also_;
  ArrayId state_;
  ArrayId marks_;
  Activity::Set needed_;
  std::map<ArrayId, Watched> doubts_;
  std::map<Value, Value> matters_;  // whether the reverse or a replay depends on a load
};

}  // namespace

Function rehearsal_of(Function function, const Activity& activity, const Options& options, const Replay& replay,
                      const FirstSweep& also) {
  const size_t traced_arrays = function.arrays.size();
  Rehearsing(function, activity, replay, also).replace_function();
  function.name += "_rehearsal";
  function.results.clear();
  function.warnings.clear();
  finish(function, arrays_to_check(function, options, traced_arrays));
  return function;
}

void read_from_log(Function& function, const Activity& activity, const Replay& replay) {
  LogReading(function, activity, replay).run();
  promote_locals(function);
  remove_dead_code(function);
}

}  // namespace qd::ad

#include <algorithm>
#include <utility>

#include "quadrants/core/ir/random.h"
#include "quadrants/core/ir/stages.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class RandomLowering : public Rewriter {
 public:
  explicit RandomLowering(Function& function) : Rewriter(function) {
    stream_ = start_stream(b.constant(Type::U64, 0), b.constant(Type::U32, 0));
    if (std::ranges::any_of(old.body.nodes, [&](Value value) { return mark_of(old, value) == Mark::Repeat; }))
      rounds_ = b.declare_scalar(Type::U64, 0, b.constant(Type::U64, 0));
  }

 private:
  struct Stream {
    ArrayId counter;
    Value salt;
  };

  void rewrite(Value value) override {
    if (old[value].op == Op::Random) {
      map(value, draw());
    } else if (old[value].op == Op::Parallel) {
      rewrite_parallel(value);
    } else {
      copy(value);
      if (const auto mark = mark_of(old, value); mark && mark != Mark::Graph) pass_mark(*mark);
    }
  }

  // Each stage has a stream of its own, so that sections share no counter. Each round of a Repeat has another key.
  void pass_mark(Mark mark) {
    if (mark == Mark::Repeat) b.store(*rounds_, {}, b.binary_constant(Op::Add, b.load(*rounds_), 1));
    stream_.reset();
    round_ = kNoValue;
  }

  // What a top-level statement needs is made before it, and only then: anything more would be a task of its own.
  void rewrite_nodes(std::span<const Value> nodes) override {
    for (const Value& value : nodes) {
      if (b.depth() == 0 && draws(value)) {
        if (round_ == kNoValue) round_ = rounds_ ? b.load(*rounds_) : b.constant(Type::U64, 0);
        if (!stream_ && old[value].op != Op::Parallel)
          stream_ = start_stream(b.constant(Type::U64, 0), b.constant(Type::U32, 0));
      }
      Rewriter::rewrite_nodes({&value, 1});
    }
  }

  bool draws(Value statement) const {
    bool found = false;
    old.walk({.nodes = {statement}}, [&](Value value) { found |= old[value].op == Op::Random; });
    return found;
  }

  void rewrite_parallel(Value loop) {
    const Region& body = old.region(loop);
    const Values bounds = mapped(old.operands(loop));
    open_like(body);
    const auto from_begin = [&](size_t axis, Value index) {
      return b.cast(b.binary(Op::Sub, index, bounds[2 * axis]), Type::U32);
    };
    const size_t last = body.params.size() - 1;
    Value row = b.constant(Type::U64, 0);
    for (size_t axis = 0; axis < last; ++axis) {
      row = b.binary(Op::Mul, row, b.cast(from_begin(axis, bounds[2 * axis + 1]), Type::U64));
      row = b.binary(Op::Add, row, b.cast(from_begin(axis, mapped(body.params[axis])), Type::U64));
    }
    const std::optional<Stream> outer =
        std::exchange(stream_, start_stream(row, from_begin(last, mapped(body.params[last]))));
    rewrite_nodes(body.nodes);
    stream_ = outer;
    b.make_control(Op::Parallel, bounds, b.close_region());
  }

  Stream start_stream(Value row, Value column) {
    Value key = b.leaf(Op::Arg, Type::U64, abi::kRandomKeySlot);
    // Launches have consecutive keys, and this odd multiple keeps a round's far from theirs.
    if (round_ != kNoValue) key = b.binary(Op::Add, key, b.binary_constant(Op::Mul, round_, 0x2545F4914F6CDD1D));
    const RandomStream start = start_random_stream(b, key, ++streams_, row, column);
    const ArrayId counter = b.declare_scalar(Type::U32, b.depth());
    b.store(counter, {}, start.counter);
    return {counter, start.salt};
  }

  Value draw() {
    const Value count = next_random_counter(b, b.load(stream_->counter));
    b.store(stream_->counter, {}, count);
    return random_bits(b, {count, stream_->salt});
  }

  uint64_t streams_ = 0;
  std::optional<Stream> stream_;
  std::optional<ArrayId> rounds_;  // of all Repeats so far
  Value round_ = kNoValue;
};

}  // namespace

void lower_random(Function& function) {
  if (std::ranges::count(function.nodes, Op::Random, &Node::op) != 0) RandomLowering(function).run();
}

}  // namespace qd::ir

#include <algorithm>
#include <utility>

#include "quadrants/core/ir/random.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

class RandomLowering : public Rewriter {
 public:
  explicit RandomLowering(Function& function) : Rewriter(function) {
    stream_ = start_stream(b.constant(Type::U64, 0), b.constant(Type::U32, 0));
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
    }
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
    const Stream outer = std::exchange(stream_, start_stream(row, from_begin(last, mapped(body.params[last]))));
    rewrite_nodes(body.nodes);
    stream_ = outer;
    b.make_control(Op::Parallel, bounds, b.close_region());
  }

  Stream start_stream(Value row, Value column) {
    const RandomStream start =
        start_random_stream(b, b.leaf(Op::Arg, Type::U64, abi::kRandomKeySlot), ++streams_, row, column);
    const ArrayId counter = b.declare_scalar(Type::U32, b.depth());
    b.store(counter, {}, start.counter);
    return {counter, start.salt};
  }

  Value draw() {
    const Value count = next_random_counter(b, b.load(stream_.counter));
    b.store(stream_.counter, {}, count);
    return random_bits(b, {count, stream_.salt});
  }

  uint64_t streams_ = 0;
  Stream stream_{};
};

}  // namespace

void lower_random(Function& function) {
  if (std::ranges::count(function.nodes, Op::Random, &Node::op) != 0) RandomLowering(function).run();
}

}  // namespace qd::ir

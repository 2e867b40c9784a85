#include <algorithm>
#include <utility>

#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// The launch, the task and the row are hashed into a 64-bit key, with SplitMix64's finaliser. All that differs between
// lanes is then 32-bit arithmetic, which suits every vector unit: the column picks a counter and a salt, and a draw
// steps the counter and scrambles it with the salt.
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

  Value with(Op op, Value a, uint64_t constant) { return b.binary_constant(op, a, static_cast<int64_t>(constant)); }
  Value xor_shift(Value x, int shift) { return b.binary(Op::Xor, x, with(Op::Shr, x, shift)); }

  Value mix64(Value x) {
    x = with(Op::Mul, xor_shift(x, 30), 0xBF58476D1CE4E5B9);
    return xor_shift(with(Op::Mul, xor_shift(x, 27), 0x94D049BB133111EB), 31);
  }

  // MurmurHash3's finaliser.
  Value mix32(Value x) {
    x = with(Op::Mul, xor_shift(x, 16), 0x85EBCA6B);
    return xor_shift(with(Op::Mul, xor_shift(x, 13), 0xC2B2AE35), 16);
  }

  Stream start_stream(Value row, Value column) {
    constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
    const Value launch = mix64(b.leaf(Op::Arg, Type::U64, abi::kRandomKeySlot));
    const Value task = mix64(with(Op::Add, launch, ++streams_ * kGolden));
    const Value key = mix64(b.binary(Op::Add, task, with(Op::Mul, row, kGolden)));
    const ArrayId counter = b.declare_scalar(Type::U32, b.depth());
    const Value start = mix32(b.binary(Op::Add, column, b.cast(key, Type::U32)));
    b.store(counter, {}, start);
    return {counter, mix32(b.binary(Op::Xor, start, b.cast(with(Op::Shr, key, 32), Type::U32)))};
  }

  Value draw() {
    const Value count = with(Op::Add, b.load(stream_.counter), 0x9E3779B9);
    b.store(stream_.counter, {}, count);
    return mix32(b.binary(Op::Xor, mix32(count), stream_.salt));
  }

  uint64_t streams_ = 0;
  Stream stream_{};
};

}  // namespace

void lower_random(Function& function) {
  if (std::ranges::count(function.nodes, Op::Random, &Node::op) != 0) RandomLowering(function).run();
}

}  // namespace qd::ir

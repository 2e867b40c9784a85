#include "quadrants/core/ir/random.h"

namespace qd::ir {
namespace {

Value with(Builder& b, Op op, Value a, uint64_t constant) {
  return b.binary_constant(op, a, static_cast<int64_t>(constant));
}

Value xor_shift(Builder& b, Value x, int shift) { return b.binary(Op::Xor, x, with(b, Op::Shr, x, shift)); }

Value mix64(Builder& b, Value x) {
  x = with(b, Op::Mul, xor_shift(b, x, 30), 0xBF58476D1CE4E5B9);
  return xor_shift(b, with(b, Op::Mul, xor_shift(b, x, 27), 0x94D049BB133111EB), 31);
}

// MurmurHash3's finaliser.
Value mix32(Builder& b, Value x) {
  x = with(b, Op::Mul, xor_shift(b, x, 16), 0x85EBCA6B);
  return xor_shift(b, with(b, Op::Mul, xor_shift(b, x, 13), 0xC2B2AE35), 16);
}

}  // namespace

RandomStream start_random_stream(Builder& b, Value launch_key, uint64_t number, Value row, Value column) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  const Value loop = mix64(b, with(b, Op::Add, mix64(b, launch_key), number * kGolden));
  const Value key = mix64(b, b.binary(Op::Add, loop, with(b, Op::Mul, row, kGolden)));
  const Value start = mix32(b, b.binary(Op::Add, column, b.cast(key, Type::U32)));
  return {start, mix32(b, b.binary(Op::Xor, start, b.cast(with(b, Op::Shr, key, 32), Type::U32)))};
}

Value next_random_counter(Builder& b, Value counter) { return with(b, Op::Add, counter, 0x9E3779B9); }

Value random_bits(Builder& b, RandomStream stream) {
  return mix32(b, b.binary(Op::Xor, mix32(b, stream.counter), stream.salt));
}

}  // namespace qd::ir

#include "quadrants/core/autodiff/checkpoints.h"

#include <algorithm>

namespace qd::ad {
namespace {

using namespace ir;

constexpr int64_t kMinSlots = 16;

class Schedule {
 public:
  Schedule(Builder& builder, const Rounds& rounds) : b(builder), rounds_(rounds), zero_(b.constant(Type::I32, 0)) {}

  void emit(int64_t budget_bytes) {
    int64_t bytes = 0;
    for (const ArrayId array : rounds_.state) bytes += b.function().arrays[array].packed_bytes();
    const int64_t slots = std::max(budget_bytes / bytes, kMinSlots);
    const int64_t most = rounds_.most.value_or(INT32_MAX);
    if (most <= slots) {
      declare_tapes(std::max<int64_t>(most, 1));
      advance(zero_, rounds_.count);
      return reverse(zero_, rounds_.count);
    }
    block_ = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(slots / 2)));
    const int64_t bits = std::bit_width(static_cast<uint64_t>((most - 1) / block_));
    const auto checkpoints = [&](int64_t digit_bits) {
      return 1 + (bits + digit_bits - 1) / digit_bits * ((int64_t{1} << digit_bits) - 1);
    };
    while (digit_bits_ < bits && block_ + checkpoints(digit_bits_ + 1) <= slots) ++digit_bits_;
    declare_tapes(block_ + checkpoints(digit_bits_));
    b.open_region();
    emit_blocks();
    Region blocks = b.close_region();
    b.make_if(b.binary(Op::Lt, zero_, rounds_.count), std::move(blocks));
  }

 private:
  Value with(Op op, Value a, int64_t constant) { return b.binary_constant(op, a, constant); }

  void declare_tapes(int64_t slots) {
    for (const ArrayId id : rounds_.state) {
      std::vector extents{slots};
      for (const Axis& axis : b.function().arrays[id].axes) extents.push_back(axis.extent);
      tapes_.push_back(b.declare(Array::packed({}, b.function().arrays[id].type, Space::Local, extents), b.depth()));
    }
  }

  void transfer(Value slot, bool saving) {
    for (size_t i = 0; i < tapes_.size(); ++i) {
      for_each_element(b, rounds_.state[i], [&](const Values& indices) {
        Values on_tape{slot};
        on_tape.insert(on_tape.end(), indices.begin(), indices.end());
        if (saving) return b.store(tapes_[i], on_tape, b.load(rounds_.state[i], indices));
        b.store(rounds_.state[i], indices, b.load(tapes_[i], on_tape));
      });
    }
  }

  void advance(Value first, Value count) {
    emit_for(b, zero_, count, [&](Value slot) {
      transfer(slot, true);
      rounds_.advance(b.binary(Op::Add, first, slot));
    });
  }

  void reverse(Value first, Value count) {
    emit_for(b, zero_, count, [&](Value done) {
      const Value slot = b.binary(Op::Sub, with(Op::Sub, count, 1), done);
      transfer(slot, false);
      rounds_.reverse(b.binary(Op::Add, first, slot));
    });
  }

  Value zero_digits(Value block) { return with(Op::Quot, b.unary(Op::Ctz, block), digit_bits_); }

  // There is one for each position and value of a number's lowest digit that is not zero, and one for block 0.
  Value checkpoint_of(Value block) {
    const int64_t highest = (int64_t{1} << digit_bits_) - 1;
    const Value position = zero_digits(block);
    const Value digit = with(Op::And, b.binary(Op::Shr, block, with(Op::Mul, position, digit_bits_)), highest);
    const Value number = b.binary(Op::Add, with(Op::Mul, position, highest), digit);
    return with(Op::Add, b.select(with(Op::Eq, block, 0), zero_, number), block_);
  }

  // Each turn advances from a checkpoint to the end of the last block that is left, and reverses that block.
  void emit_blocks() {
    const auto first_round = [&](Value block) { return with(Op::Mul, block, block_); };
    const auto length = [&](Value block) {
      return with(Op::Min, b.binary(Op::Sub, rounds_.count, first_round(block)), block_);
    };
    transfer(checkpoint_of(zero_), true);
    const std::array initial{zero_, with(Op::FloorDiv, with(Op::Sub, rounds_.count, 1), block_)};
    const Values carried = b.open_region(std::array{Type::I32, Type::I32});
    const Value from = carried[0];
    const Value last = carried[1];
    transfer(checkpoint_of(from), false);
    emit_for(b, from, with(Op::Add, last, 1), [&](Value block) {
      transfer(checkpoint_of(block), true);
      advance(first_round(block), length(block));
    });
    reverse(first_round(last), length(last));
    const Value span = b.binary(Op::Shl, b.constant(Type::I32, 1), with(Op::Mul, zero_digits(last), digit_bits_));
    Values yields{with(Op::Ne, last, 0), b.binary(Op::Sub, last, span), with(Op::Sub, last, 1)};
    b.make_control(Op::Loop, initial, b.close_region(std::move(yields)));
  }

  Builder& b;
  const Rounds& rounds_;
  Value zero_;
  std::vector<ArrayId> tapes_;  // one block's rounds, then the checkpoints
  int64_t block_ = 0;
  int64_t digit_bits_ = 1;
};

}  // namespace

void run_backwards(Builder& b, const Rounds& rounds, int64_t budget_bytes) { Schedule(b, rounds).emit(budget_bytes); }

void emit_for(Builder& b, Value begin, Value end, const Body& body) {
  const uint32_t location = b.location;
  body(b.open_region(std::array{Type::I32})[0]);
  b.location = location;
  b.make_control(Op::For, std::array{begin, end}, b.close_region({b.boolean(true)}));
}

void for_each_element(Builder& b, ArrayId array, const std::function<void(const Values&)>& body, Values indices) {
  if (indices.size() == b.function().arrays[array].rank()) return body(indices);
  emit_for(b, b.constant(Type::I32, 0), b.extent(array, indices.size()), [&](Value index) {
    indices.push_back(index);
    for_each_element(b, array, body, indices);
  });
}

}  // namespace qd::ad

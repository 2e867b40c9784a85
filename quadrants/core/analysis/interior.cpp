#include "quadrants/core/analysis/interior.h"

#include <algorithm>

#include "quadrants/core/analysis/affine.h"

namespace qd::ir {
namespace {

// How far from the start of an axis a constant still counts as being at its edge.
constexpr int64_t kEdge = 16;

class InteriorAnalysis {
 public:
  InteriorAnalysis(const Function& function, Value loop) : f_(function), loop_(loop) {
    near_[f_.counters(loop).back()] = {};
    // Offsets must not overflow.
    at_least(kNoValue, INT32_MIN + kEdge);
    below(kNoValue, INT32_MAX - kEdge);
    f_.walk(f_.region(loop), [&](Value value) { visit(value); });
  }

  Interior result() { return saves_work_ ? std::move(interior_) : Interior{}; }

 private:
  // The index plus `offset`, plus `period` if there is one, as in (j - 1 + n) % n.
  struct Near {
    int64_t offset = 0;
    Value period = kNoValue;
  };

  void at_least(Value bound, int64_t offset) { interior_.begins.push_back({bound, offset}); }
  void below(Value bound, int64_t offset) { interior_.ends.push_back({bound, offset}); }

  void settle(Value value, int64_t number) {
    interior_.known[value] = number;
    if (f_.type_of(value) == Type::I32) near_[value] = {number};
    saves_work_ |= f_[value].op != Op::CheckIndex;
  }

  void wrap(Value value, Near near, Value period, int64_t excess) {
    if (near.period != kNoValue && near.period != period) return;
    const int64_t fixed = f_.integer(period).value_or(0) + excess;
    // A period that is short, and shorter than the axis, is a pattern and not an edge.
    const int64_t length = f_.trip_count(loop_, f_.counters(loop_).size() - 1).value_or(INT64_MAX);
    if (f_.integer(period) && (fixed <= 0 || (fixed <= 2 * kEdge && fixed < length))) return;
    const int64_t offset = f_.integer(period) && near.offset > fixed / 2 ? near.offset - fixed : near.offset;
    at_least(kNoValue, -offset);
    below(period, excess - offset);
    // Adding the period must not overflow.
    if (near.period != kNoValue || offset != near.offset)
      interior_.ends.push_back({period, INT32_MAX - excess - offset, true});
    settle(value, offset);
  }

  // `flipped` means that the index is on the right.
  void compare(Value value, int64_t offset, Value bound, bool flipped) {
    const Op op = f_[value].op;
    // Guess which side of the bound most of the axis is on. `n - 1` and extents are far edges.
    const auto [base, shift] = displacement_of(f_, bound);
    const bool above = base == kNoValue
                           ? shift <= kEdge
                           : flipped && shift >= 0 && f_[base].op != Op::Extent && op != Op::Eq && op != Op::Ne;
    const bool is_equality = op == Op::Eq || op == Op::Ne;
    const bool outcome = is_equality ? op == Op::Ne : above == flipped;
    // Whether an index equal to the bound has the same outcome.
    const bool inclusive = !is_equality && outcome == (op == Op::Le);
    if (above) at_least(bound, !inclusive - offset);
    if (!above) below(bound, inclusive - offset);
    settle(value, outcome);
  }

  void visit(Value value) {
    const Op op = f_[value].op;
    const auto operands = f_.operands(value);
    if (operands.size() != 2 || (info(op).effect != Effect::Pure && op != Op::CheckIndex)) return;
    const bool flipped = near_.contains(operands[1]);
    const auto found = near_.find(operands[flipped]);
    const Value other = operands[!flipped];
    if (found == near_.end() || !f_.is_invariant(other, loop_)) return;
    const Near near = found->second;
    const auto constant = f_.integer(other);

    if (op == Op::Add && (constant || near.period == kNoValue)) {
      near_[value] = constant ? Near{near.offset + *constant, near.period} : Near{near.offset, other};
    } else if ((op == Op::Mod || op == Op::Rem) && !flipped) {
      wrap(value, near, other, 0);
    } else if (op == Op::And && constant > 0 && std::has_single_bit(static_cast<uint64_t>(*constant) + 1)) {
      wrap(value, near, other, 1);
    } else if (near.period != kNoValue || std::abs(near.offset) > kEdge) {
      return;
    } else if (op == Op::Min || op == Op::Max) {
      op == Op::Min ? below(other, 1 - near.offset) : at_least(other, -near.offset);
      settle(value, near.offset);
    } else if (info(op).rule == TypeRule::Compare) {
      compare(value, near.offset, other, flipped);
    } else if (op == Op::CheckIndex && !flipped) {
      at_least(kNoValue, -near.offset);
      below(other, -near.offset);
      settle(value, 0);
    }
  }

  const Function& f_;
  Value loop_;
  std::unordered_map<Value, Near> near_;
  Interior interior_;
  bool saves_work_ = false;
};

}  // namespace

bool has_thin_edges(const Function& function, Value parallel, const Interior& interior) {
  constexpr int64_t kThin = 4;
  const auto bounds = function.operands(parallel).last(2);
  const auto [begin_base, begin] = displacement_of(function, bounds[0]);
  const auto [end_base, end] = displacement_of(function, bounds[1]);
  const auto parts = [&](const Interior::Limit& limit) {
    Displacement sum = limit.value == kNoValue ? Displacement{} : displacement_of(function, limit.value);
    sum.offset += limit.offset;
    return sum;
  };
  const auto is_near_begin = [&](const Interior::Limit& limit) {
    const auto [base, offset] = parts(limit);
    return base == begin_base ? offset <= begin + kThin : base == kNoValue && offset <= kThin;
  };
  // An array that is indexed near the counter is seldom much shorter than the loop.
  const auto is_near_end = [&](const Interior::Limit& limit) {
    const auto [base, offset] = parts(limit);
    if (limit.subtracts || offset > INT32_MAX / 2) return true;
    return base == end_base ? offset >= end - kThin
                            : base != kNoValue && function[base].op == Op::Extent && offset >= -kThin;
  };
  return std::ranges::all_of(interior.begins, is_near_begin) && std::ranges::all_of(interior.ends, is_near_end);
}

Interior interior_of(const Function& function, Value parallel) { return InteriorAnalysis(function, parallel).result(); }

}  // namespace qd::ir

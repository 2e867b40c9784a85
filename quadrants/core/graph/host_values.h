// Numbers that the host works out for each call: extents, strides, offsets and scalar arguments.
#pragma once

#include <map>
#include <set>
#include <string>

#include "quadrants/core/ir/builder.h"

namespace qd::graph {

using HostValue = ir::Value;
using Shape = std::vector<HostValue>;

// Computes the host values of one call from its words.
class HostProgram {
 public:
  size_t size() const { return initial_.size(); }
  // Sets `values[v]` to the bits of the Number `v`. Returns false if a guard fails, or an i64 overflows.
  bool run(std::span<const uint64_t> words, std::span<uint64_t> values) const;

 private:
  friend class HostValues;

  struct Instruction {
    ir::Op op;
    Type from;
    Type to;
    HostValue result;
    std::array<HostValue, 3> operands;  // an Arg has its word
  };

  static bool execute(const Instruction& instruction, std::span<const uint64_t> words, std::span<uint64_t> values);

  std::vector<uint64_t> initial_;
  std::vector<Instruction> instructions_;
  std::vector<HostValue> guards_;
};

// Each value also has an example: what it is in the call that is being recorded. A question about a value is answered
// from that, and the answer becomes a guard that later calls must meet.
class HostValues {
 public:
  // The next word of a call.
  HostValue input(Number example);
  HostValue constant(Number number) { return noted(b_.constant(number)); }
  HostValue integer(int64_t value) { return constant(Number::of(Type::I64, value)); }
  HostValue apply(ir::Op op, HostValue a, HostValue b) { return noted(b_.binary(op, canonical(a), canonical(b))); }
  HostValue apply_constant(ir::Op op, HostValue a, int64_t b) {
    return apply(op, a, constant(Number::of(type_of(a), b)));
  }
  HostValue select(HostValue condition, HostValue a, HostValue b);
  HostValue cast(HostValue a, Type type) { return noted(b_.cast(canonical(a), type)); }
  HostValue product(std::span<const HostValue> factors);
  HostValue divide_up(HostValue a, HostValue b);

  Type type_of(HostValue value) const { return b_.type_of(value); }
  Number example(HostValue value) const { return {type_of(value), examples_[value]}; }
  // The one name of all the values that guards make equal.
  HostValue canonical(HostValue value) const;
  std::optional<Number> fixed(HostValue value) const { return b_.function().constant(canonical(value)); }
  bool is_fixed(HostValue value, int64_t to) const { return b_.function().integer(canonical(value)) == to; }

  bool holds(HostValue condition);
  // Whether they are equal. If so, they have one name from here on.
  bool unify(HostValue a, HostValue b);
  Number pin(HostValue value);

  // It computes the guards, and all that `wanted` depends on.
  HostProgram compile(std::span<const HostValue> wanted) const;
  // Equal for two recordings that differ at most in their examples.
  std::string key() const;

 private:
  HostProgram::Instruction instruction_of(HostValue value) const;
  HostValue noted(HostValue value);

  ir::Builder b_;
  std::vector<uint64_t> words_;
  std::vector<uint64_t> examples_{0};
  std::map<HostValue, HostValue> renamed_;
  std::set<HostValue> guards_;
};

}  // namespace qd::graph

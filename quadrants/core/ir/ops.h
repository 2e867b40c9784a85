#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "quadrants/core/artifact/abi.h"
#include "quadrants/core/types.h"

namespace qd::ir {

enum class Op : uint8_t {
#define QD_OP(id, ...) id,
#include "quadrants/core/ir/ops.def"
#undef QD_OP
};

// Apart from Special, all operands have one type, of the named kind. It is also the result's, except for Compare.
enum class TypeRule : uint8_t { Number, Integer, Float, Compare, Special };

enum class Effect : uint8_t { Leaf, Projection, Pure, Read, Write, Control };

inline constexpr int kVariadic = -1;

struct OpInfo {
  struct Fold {
    uint64_t (*integer)(Type type, uint64_t a, uint64_t b);
    double (*real)(double a, double b);
  };

  std::string_view name;
  int arity;
  TypeRule rule;
  Effect effect;
  float cycles;
  Fold fold;
};

std::span<const OpInfo> op_table();
inline const OpInfo& info(Op op) { return op_table()[static_cast<size_t>(op)]; }
std::optional<Op> op_named(std::string_view name);

// Whether an op whose rule is not Special takes operands of `type`.
bool accepts(Op op, Type type);
inline Type result_type(Op op, Type operands) { return info(op).rule == TypeRule::Compare ? Type::U1 : operands; }
// Evaluates an op whose rule is not Special. A unary op ignores `b`.
Number fold(Op op, Number a, Number b);

constexpr bool is_access(Op op) { return op >= Op::Load && op <= Op::Scatter; }
constexpr bool names_array(Op op) { return is_access(op) || op == Op::Declare; }
constexpr bool is_write(Op op) { return op >= Op::Store && op <= Op::Scatter; }
constexpr bool is_combining(Op op) { return op == Op::Atomic || op == Op::Reduce || op == Op::Scatter; }
constexpr bool is_block_operation(Op op) { return op >= Op::ThreadIndex && op <= Op::ActiveLanes; }
constexpr bool orders_memory(Op op) { return op >= Op::BlockFence && op <= Op::ActiveLanes; }
constexpr bool is_collective(Op op) { return op >= Op::Barrier && op <= Op::ActiveLanes; }
constexpr bool is_loop(Op op) { return op == Op::For || op == Op::Loop; }

// The arithmetic behind any Combine but Replace.
constexpr Op op_of(Combine combine) {
  constexpr std::array kOps{Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor};
  return kOps.at(static_cast<size_t>(combine));
}

}  // namespace qd::ir

#include "quadrants/core/graph/host_values.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/error.h"

namespace qd::graph {

using ir::Op;

bool HostProgram::execute(const Instruction& instruction, std::span<const uint64_t> words, std::span<uint64_t> values) {
  const auto& [op, from, to, result, operands] = instruction;
  if (op == Op::Arg) {
    values[result] = to == Type::I64 ? words[operands[0]] : Number::from_word(to, words[operands[0]]).bits;
    return true;
  }
  const Number a{from, values[operands[0]]};
  const Number b{from, values[operands[1]]};
  auto* exact = reinterpret_cast<int64_t*>(&values[result]);
  if (from == Type::I64 && op == Op::Mul) return !__builtin_mul_overflow(a.as_int(), b.as_int(), exact);
  if (from == Type::I64 && op == Op::Add) return !__builtin_add_overflow(a.as_int(), b.as_int(), exact);
  if (from == Type::I64 && op == Op::Sub) return !__builtin_sub_overflow(a.as_int(), b.as_int(), exact);
  values[result] = op == Op::Select    ? values[operands[a.bits != 0 ? 1 : 2]]
                   : op == Op::Cast    ? a.cast(to).bits
                   : op == Op::BitCast ? Number::from_word(to, a.word()).bits
                                       : ir::fold(op, a, b).bits;
  return true;
}

bool HostProgram::run(std::span<const uint64_t> words, std::span<uint64_t> values) const {
  std::ranges::copy(initial_, values.begin());
  return std::ranges::all_of(instructions_, [&](const Instruction& each) { return execute(each, words, values); }) &&
         std::ranges::all_of(guards_, [&](HostValue guard) { return values[guard] != 0; });
}

HostProgram::Instruction HostValues::instruction_of(HostValue value) const {
  const ir::Function& f = b_.function();
  HostProgram::Instruction instruction{f[value].op, Type::Void, f[value].type, value, {}};
  if (f[value].op == Op::Arg) {
    instruction.operands[0] = f[value].imm;
  } else {
    std::ranges::copy(f.operands(value), instruction.operands.begin());
    instruction.from = f.type_of(instruction.operands[0]);
  }
  return instruction;
}

// Gives examples to the nodes that the builder has added.
HostValue HostValues::noted(HostValue value) {
  const ir::Function& f = b_.function();
  while (examples_.size() < f.nodes.size()) {
    const auto next = static_cast<HostValue>(examples_.size());
    examples_.push_back(f[next].imm);
    if (f[next].op != Op::Const && !HostProgram::execute(instruction_of(next), words_, examples_)) {
      throw CompileError(CompileError::Kind::Other, "a size does not fit 64 bits");
    }
  }
  return canonical(value);
}

HostValue HostValues::input(Number example) {
  words_.push_back(example.word());
  return noted(b_.leaf(Op::Arg, example.type, words_.size() - 1));
}

HostValue HostValues::select(HostValue condition, HostValue a, HostValue b) {
  return noted(b_.select(canonical(condition), canonical(a), canonical(b)));
}

HostValue HostValues::product(std::span<const HostValue> factors) {
  HostValue total = integer(1);
  for (const HostValue factor : factors) total = apply(Op::Mul, total, factor);
  return total;
}

HostValue HostValues::divide_up(HostValue a, HostValue b) {
  return apply(Op::FloorDiv, apply(Op::Add, a, apply_constant(Op::Sub, b, 1)), b);
}

HostValue HostValues::canonical(HostValue value) const {
  for (auto found = renamed_.find(value); found != renamed_.end(); found = renamed_.find(value)) value = found->second;
  return value;
}

bool HostValues::holds(HostValue condition) {
  const bool answer = examples_[condition] != 0;
  if (!fixed(condition)) guards_.insert(answer ? condition : noted(b_.unary(Op::Not, condition)));
  return answer;
}

bool HostValues::unify(HostValue a, HostValue b) {
  if (!holds(apply(Op::Eq, a, b))) return false;
  const auto [kept, dropped] = std::ranges::minmax({canonical(a), canonical(b)}, {},
                                                   [&](HostValue each) { return std::pair(!fixed(each), each); });
  if (kept != dropped) renamed_[dropped] = kept;
  return true;
}

Number HostValues::pin(HostValue value) {
  const Number number = example(value);
  // Bits tell the two zeros apart, and a NaN equals itself.
  const Type bits = make_type(TypeKind::Signed, bits_of(number.type));
  const HostValue compared = is_float(number.type) ? noted(b_.bit_cast(canonical(value), bits)) : value;
  unify(compared, constant(example(compared)));
  return number;
}

HostProgram HostValues::compile(std::span<const HostValue> wanted) const {
  const ir::Function& f = b_.function();
  HostProgram program;
  program.guards_.assign(guards_.begin(), guards_.end());
  program.initial_.resize(f.nodes.size());
  std::vector<bool> live(f.nodes.size());
  for (const HostValue value : wanted) live[value] = true;
  for (const HostValue value : guards_) live[value] = true;
  for (HostValue value = live.size(); --value != ir::kNoValue;) {
    if (!live[value]) continue;
    for (const HostValue operand : f.operands(value)) live[operand] = true;
    program.initial_[value] = f[value].imm;
    if (f[value].op != Op::Const) program.instructions_.push_back(instruction_of(value));
  }
  std::ranges::reverse(program.instructions_);
  return program;
}

std::string HostValues::key() const {
  const ir::Function& f = b_.function();
  std::string text = fmt::format("{};{};", fmt::join(guards_, ","), fmt::join(f.operand_pool, ","));
  for (const ir::Node& node : f.nodes)
    text += fmt::format("{} {} {};", info(node.op).name, name_of(node.type), node.imm);
  return text;
}

}  // namespace qd::graph

#include "quadrants/codegen/cpu/accumulator.h"

namespace qd::codegen {

using llvm::Value;

Accumulator::Accumulator(const Lanes& lanes, const Arithmetic& math, Combine combine, Type type, bool in_blocks)
    : lanes_(lanes),
      math_(math),
      combine_(combine),
      type_(type),
      total_(start(accumulator_type(combine, type))),
      block_(in_blocks && total_.type != computing_type(type) ? start(computing_type(type)) : total_) {}

Value* Accumulator::identities(Type type) const { return lanes_.splat(lanes_.constant(identity_of(combine_, type))); }

Accumulator::Partial Accumulator::start(Type type) const {
  Value* slot = lanes_.stack_slot(identities(type)->getType());
  lanes_.ir.CreateStore(identities(type), slot);
  return {type, slot};
}

Value* Accumulator::read(const Partial& partial) const {
  return lanes_.ir.CreateLoad(lanes_.vector_of(lanes_.scalar_type(partial.type)), partial.slot);
}

void Accumulator::add_to(const Partial& partial, Value* terms, Type type) const {
  terms = math_.cast(terms, type, partial.type);
  lanes_.ir.CreateStore(math_.combine(combine_, partial.type, read(partial), terms), partial.slot);
}

void Accumulator::add(Value* terms) const { add_to(block_, terms, type_); }

void Accumulator::add_in_lane(Value* term, Value* lane) const {
  Value* here = lanes_.ir.CreateICmpEQ(lanes_.ramp(lanes_.ir.getInt32(0), 1), lanes_.splat(lane));
  add(lanes_.ir.CreateSelect(here, lanes_.splat(term), identities(type_)));
}

void Accumulator::end_block() const {
  if (!has_blocks()) return;
  add_to(total_, read(block_), block_.type);
  lanes_.ir.CreateStore(identities(block_.type), block_.slot);
}

Value* Accumulator::result() const {
  Value* total = math_.across_lanes(combine_, total_.type, read(total_));
  return type_ == Type::U1 ? math_.cast(total, type_, Type::U8) : total;
}

}  // namespace qd::codegen

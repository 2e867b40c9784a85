#pragma once

#include "quadrants/core/ir/builder.h"

namespace qd::graph {

// The scalar steps of a reduction.
//
// A float minimum or maximum works on integers that are ordered as the floats are, with NaN beyond them all. That
// propagates NaN through the integer reductions that every target has.
class Reducer {
 public:
  Reducer(ir::Builder& builder, Combine combine, Type type)
      : b_(builder),
        combine_(combine),
        type_(type),
        is_ordinal_(is_float(type) && (combine == Combine::Min || combine == Combine::Max)) {}

  Combine combine() const { return combine_; }
  Type partial_type() const { return is_ordinal_ ? make_type(TypeKind::Signed, bits_of(type_)) : type_; }
  // Whether a long run of terms would lose accuracy.
  bool needs_blocks() const { return type_ == Type::F32 && combine_ == Combine::Add; }

  ir::Value start() const {
    return combine_ == Combine::Add ? b_.constant(type_, 0) : b_.constant(identity_of(combine_, partial_type()));
  }
  ir::Value term(ir::Value element) const {
    if (!is_ordinal_) return element;
    const Number beyond = combine_ == Combine::Max ? Number::highest(partial_type()) : Number::lowest(partial_type());
    const ir::Value ordinal = mirror_negatives(b_.bit_cast(element, partial_type()));
    return b_.select(b_.binary(ir::Op::Ne, element, element), b_.constant(beyond), ordinal);
  }
  ir::Value merge(ir::Value partial, ir::Value term) const { return b_.binary(ir::op_of(combine_), partial, term); }
  ir::Value result(ir::Value partial) const {
    return is_ordinal_ ? b_.bit_cast(mirror_negatives(partial), type_) : partial;
  }

 private:
  ir::Value mirror_negatives(ir::Value bits) const {
    const ir::Value sign = b_.binary_constant(ir::Op::Shr, bits, bits_of(type_) - 1);
    return b_.binary(ir::Op::Xor, bits, b_.binary(ir::Op::And, sign, b_.constant(Number::highest(partial_type()))));
  }

  ir::Builder& b_;
  Combine combine_;
  Type type_;
  bool is_ordinal_;
};

}  // namespace qd::graph

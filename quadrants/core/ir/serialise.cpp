// The disk cache's keys are made from these bytes. The structured bindings stop the build when a struct gains a member
// that is not listed.
#include "quadrants/core/ir/serialise.h"

#include "quadrants/core/artifact/serialise.h"

namespace qd::ir {
namespace {

template <class Enum>
uint8_t& number_of(Enum& value) {
  static_assert(sizeof(Enum) == 1);
  return reinterpret_cast<uint8_t&>(value);
}

}  // namespace

void members(auto& archive, Node& node) {
  auto& [op, type, combine, location, first_operand, operand_count, imm] = node;
  archive(number_of(op), number_of(type), number_of(combine), location, first_operand, operand_count, imm);
}

void members(auto& archive, Region& region) {
  auto& [params, nodes, yields] = region;
  archive(params, nodes, yields);
}

void members(auto& archive, Control& control) {
  auto& [regions, results] = control;
  archive(regions, results);
}

void members(auto& archive, Axis& axis) {
  auto& [extent, stride] = axis;
  archive(extent, stride);
}

void members(auto& archive, Array& array) {
  auto& [name, type, space, axes, element_rank, slot, alias_class, shifted_alias, is_field, aligned, small, record,
         record_offset] = array;
  archive(name, number_of(type), number_of(space), axes, element_rank, slot, alias_class, shifted_alias, is_field,
          aligned, small, record, record_offset);
}

void members(auto& archive, Declarations& declarations) {
  auto& [name, arrays, sites, locations, warnings, results, argument_slots, frame_bytes] = declarations;
  archive(name, arrays, sites, locations, warnings, results, argument_slots, frame_bytes);
}

// NOLINTBEGIN(bugprone-sizeof-container)
static_assert(sizeof(Function) == sizeof(Declarations) + sizeof(Function::nodes) + sizeof(Function::operand_pool) +
                                      sizeof(Function::controls) + sizeof(Function::body));
// NOLINTEND(bugprone-sizeof-container)

std::string to_bytes(const Function& function) {
  const std::vector<Control> controls(function.controls.begin(), function.controls.end());
  return encode(static_cast<const Declarations&>(function), function.nodes, function.operand_pool, controls,
                function.body);
}

Function function_from_bytes(std::string_view bytes) {
  Function function;
  std::vector<Control> controls;
  decode(bytes, static_cast<Declarations&>(function), function.nodes, function.operand_pool, controls, function.body);
  function.controls.assign(std::make_move_iterator(controls.begin()), std::make_move_iterator(controls.end()));
  return function;
}

}  // namespace qd::ir

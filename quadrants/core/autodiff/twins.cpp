#include "quadrants/core/autodiff/twins.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "quadrants/core/autodiff/twin_flow.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

class TwinLowering : public Rewriter {
 public:
  TwinLowering(Function& function, const Options& options, Mode mode)
      : Rewriter(function), mode_(mode), flow_(old, options), shadows_(old.nodes.size()) {
    for (ArrayId id = 0; id < old.arrays.size(); ++id) {
      if (old.arrays[id].space == Space::Frame && flow_.of_array(id).has_twin) declare_shadows(id);
    }
    for (const auto& [id, factor] : flow_.companions()) {
      const Array& array = old.arrays[id];
      const Type type = factor == Factor::Values ? array.type : Type::U8;
      companions_[{id, factor}] = add_parameter(b.function(), array.name, type, array.rank());
      Array& made = b.function().arrays.back();
      made.element_rank = array.element_rank;
      for (size_t axis = array.rank() - array.element_rank; axis < array.rank(); ++axis) {
        made.axes[axis].extent = array.axes[axis].extent;
      }
    }
  }

  const Companions& companions() const { return companions_; }

 private:
  // What is computed beside a value. For a variable, the arrays that keep these.
  struct Shadow {
    Value twin = kNoValue;
    Value repeated = kNoValue;  // an f32: whether any of its vectors has a repeated value
  };

  // The exact value, with its twin's derivative added.
  Value unchecked(Value value) {
    const Value exact = mapped(value);
    if (shadows_[value].twin == kNoValue) return exact;
    const Type type = computing_type(old.type_of(value));
    const Value sum = b.binary(Op::Add, b.cast(exact, type), b.cast(shadows_[value].twin, type));
    return b.cast(b.binary(Op::Attach, b.cast(exact, type), sum), old.type_of(value));
  }
  Value marked(Value made, Value repeated) {
    const Type type = computing_type(b.type_of(made));
    return b.cast(b.binary(Op::Twin, b.cast(made, type), b.cast(repeated, type)), b.type_of(made));
  }
  Value settled(Value value) {
    return flow_[value].is_odd ? marked(unchecked(value), repeated_of(value)) : unchecked(value);
  }

  // Conditions and indices stay exact.
  Value twin_of(Value value) {
    return shadows_[value].twin != kNoValue ? shadows_[value].twin : detach(b, mapped(value));
  }
  Value repeated_of(Value value) {
    return shadows_[value].repeated != kNoValue ? shadows_[value].repeated : b.constant(Type::F32, 0);
  }

  Value emit(Value value, uint64_t imm, Value (TwinLowering::*operand_for)(Value)) {
    Values operands;
    for (const Value operand : old.operands(value)) operands.push_back((this->*operand_for)(operand));
    return b.emit(old[value].op, old[value].type, operands, imm, old[value].combine);
  }

  void declare_shadows(ArrayId id) {
    const Array& array = old.arrays[id];
    const auto declare = [&](Type type) {
      Array like = array_like(array, array.space, type, array.name);
      return array.space == Space::Frame ? b.function().add_array(std::move(like))
                                         : b.declare(std::move(like), b.depth());
    };
    variables_[id].twin = declare(array.type);
    if (flow_.of_array(id).is_odd) variables_[id].repeated = declare(Type::F32);
  }

  void shadow_variable(Value value) {
    const Op op = old[value].op;
    if (op == Op::Declare) return declare_shadows(old[value].imm);
    const Shadow& variable = variables_.at(old[value].imm);
    const Value twin = emit(value, variable.twin, &TwinLowering::twin_of);
    if (is_float(old.type_of(value))) shadows_[value].twin = twin;
    if (!flow_[value].is_odd) return;
    const Values indices = mapped(old.indices(value));
    if (op != Op::Store) shadows_[value].repeated = b.load(variable.repeated, indices);
    if (!is_write(op)) return;
    b.store(variable.repeated, indices, b.binary(Op::Max, repeated_of(value), repeated_of(old.stored_value(value))));
  }

  void shadow_pure(Value value) {
    Shadow& shadow = shadows_[value];
    shadow.twin = emit(value, old[value].imm, &TwinLowering::twin_of);
    if (old[value].op == Op::Select) {
      const auto operands = old.operands(value);
      shadow.repeated = b.select(mapped(operands[0]), repeated_of(operands[1]), repeated_of(operands[2]));
      return;
    }
    for (const Value operand : old.operands(value)) {
      const Value repeated = shadows_[operand].repeated;
      if (repeated == kNoValue || repeated == shadow.repeated) continue;
      if (flow_[value].is_odd && !flow_[operand].is_odd) continue;
      shadow.repeated = shadow.repeated == kNoValue ? repeated : b.binary(Op::Max, shadow.repeated, repeated);
    }
    const Value entry = flow_.foreign_scaling(value);
    if (entry == kNoValue) return;
    // The part of a tangent that is lost here may be all of it.
    if (mode_ == Mode::Forward) return check_determined(b, repeated_of(entry), b.constant(Type::F32, 1));
    map(value, marked(mapped(value), repeated_of(entry)));
  }

  std::optional<ArrayId> companion_of(Value access, Factor factor) const {
    const auto found = companions_.find({old[access].imm, factor});
    return found == companions_.end() ? std::nullopt : std::optional(found->second);
  }

  // The derivative of a value comes through the exact one, and that of a vector through its twin.
  void shadow_load(Value load) {
    const Values indices = mapped(old.indices(load));
    const auto moved = companion_of(load, Factor::Values);
    const auto repeated = companion_of(load, Factor::Vectors);
    Value twin = mapped(load);
    if (moved) twin = b.binary(Op::Add, twin, b.load(*moved, indices));
    if (!moved && !repeated) {
      const Value stored = flow_.reloaded(load);
      twin = b.select(b.binary(Op::Eq, twin, mapped(stored)), twin_of(stored), twin);
    }
    shadows_[load].twin = repeated ? twin : detach(b, twin);
    if (!repeated) return;
    map(load, detach(b, mapped(load)));
    shadows_[load].repeated = b.cast(b.load(*repeated, indices), Type::F32);
  }

  void rewrite_write(Value write) {
    const Node& node = old[write];
    const std::optional<Factor> factor = flow_.factor_of(write);
    map(write, emit(write, node.imm, factor ? &TwinLowering::unchecked : &TwinLowering::settled));
    if (!factor && node.op != Op::Store) return;
    const Values indices = mapped(old.indices(write));
    const Value stored = old.stored_value(write);
    if (const auto moved = companion_of(write, Factor::Values)) {
      Value distance = b.constant(old.type_of(stored), 0);
      if (factor == Factor::Values) {
        const Value twin = twin_of(stored);
        distance = b.select(b.binary(Op::Eq, twin, mapped(stored)), distance, b.binary(Op::Sub, twin, mapped(stored)));
      }
      b.update(node.op, *moved, indices, detach(b, distance));
    }
    if (const auto repeated = companion_of(write, Factor::Vectors); repeated && node.op == Op::Store) {
      const Value flag = factor == Factor::Vectors ? repeated_of(stored) : b.constant(Type::F32, 0);
      b.store(*repeated, indices, b.cast(flag, Type::U8));
    }
  }

  // Shadows become further carried values and results.
  void rewrite_control(Value value) {
    const Control& control = old.control(value);
    const size_t loops = is_loop(old[value].op) ? 1 : 0;
    std::vector<size_t> positions;
    for (size_t i = 0; i < control.results.size(); ++i) {
      if (flow_[control.results[i]].has_twin) positions.push_back(i);
    }
    if (positions.empty()) return copy(value);
    const auto append = [&](Values& list, std::span<const Value> from) {
      for (const size_t i : positions) list.insert(list.end(), {twin_of(from[i]), repeated_of(from[i])});
    };
    const auto adopt = [&](std::span<const Value> to, std::span<const Value> made) {
      made = made.last(2 * positions.size());
      for (size_t i = 0; i < positions.size(); ++i) shadows_[to[positions[i]]] = {made[2 * i], made[2 * i + 1]};
    };
    Values operands = mapped(old.operands(value));
    if (loops) append(operands, old.initial_values(value));
    std::vector<Type> types;
    for (const Value initial : std::span(operands).subspan(old.operands(value).size()))
      types.push_back(b.type_of(initial));
    std::vector<Region> regions;
    for (const Region& region : control.regions) {
      const Values params = open_like(region, types);
      if (loops) adopt(old.carried_params(value), params);
      rewrite_nodes(region.nodes);
      Values yields = mapped(region.yields);
      append(yields, std::span(region.yields).subspan(loops));
      regions.push_back(b.close_region(std::move(yields)));
    }
    b.location = old[value].location;
    const Values results = loops ? b.make_control(old[value].op, operands, std::move(regions))
                                 : b.make_if(operands[0], std::move(regions[0]), std::move(regions[1]));
    map(control.results, results);
    adopt(control.results, results);
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    Shadow& shadow = shadows_[value];
    if (old.is_control(value)) {
      rewrite_control(value);
    } else if (flow_.is_mark(value)) {
      map(value, mapped(old.operand(value, 0)));
      shadow.twin = twin_of(old.operand(value, 0));
      shadow.repeated = b.cast(mapped(old.operand(old.operand(value, 1), 0)), Type::F32);
    } else if (node.op == Op::Twin) {
      map(value, settled(old.operand(value, 0)));
      shadow.twin = settled(old.operand(value, 1));
    } else if (node.op == Op::Attach) {
      map(value, emit(value, node.imm, &TwinLowering::settled));
    } else if (is_write(node.op) && !flow_.is_variable(value)) {
      rewrite_write(value);
    } else {
      copy(value);
      if (!flow_[value].has_twin) return;
      if (flow_.is_variable(value)) return shadow_variable(value);
      node.op == Op::Load ? shadow_load(value) : shadow_pure(value);
    }
  }

  Mode mode_;
  const TwinFlow flow_;
  std::vector<Shadow> shadows_;
  std::map<ArrayId, Shadow> variables_;
  Companions companions_;
};

}  // namespace

Companions lower_twins(Function& function, const Options& options, Mode mode) {
  const bool loads_factors = options.companions && !options.companions->empty();
  if (!loads_factors && std::ranges::count(function.nodes, Op::Twin, &Node::op) == 0) return {};
  TwinLowering lowering(function, options, mode);
  lowering.run();
  return lowering.companions();
}

void check_determined(Builder& b, Value repeated, Value derivative) {
  const Value holds =
      b.binary(Op::Or, b.binary_constant(Op::Eq, repeated, 0), b.binary_constant(Op::Eq, derivative, 0));
  b.emit(Op::Check, Type::Void, std::array{holds}, b.function().sites.size());
  const std::string text =
      "a singular vector or eigenvector here belongs to a repeated value, so only the product of the factors has a "
      "derivative; keep them all in variables of one kernel, or store each in an array of its own under qd.ad.Tape";
  b.function().sites.push_back({SiteKind::Assertion, Message{}.add_text(text), b.location});
}

}  // namespace qd::ad

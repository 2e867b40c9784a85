#include "quadrants/core/autodiff/twins.h"

#include <algorithm>
#include <map>
#include <utility>

#include "quadrants/core/autodiff/prepare.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

class TwinLowering : public Rewriter {
 public:
  explicit TwinLowering(Function& function) : Rewriter(function), shadows_(old.nodes.size()) {
    find_reloads(old.body, {});
    do {
      grew_ = false;
      old.walk(old.body, [&](Value value) { spread(value); });
    } while (grew_);
  }

 private:
  // What is computed beside a value. For a variable, the arrays that keep these.
  struct Shadow {
    bool has_twin = false;
    bool has_vectors = false;
    bool is_odd = false;  // its degree in the vectors
    Value twin = kNoValue;
    Value repeated = kNoValue;  // an f32, if it is odd: whether any of these vectors has a repeated value
  };

  bool is_variable(Value value) const {
    return names_array(old[value].op) && old.array_of(value).space == Space::Local;
  }
  bool is_mark(Value value) const { return old[value].op == Op::Twin && old[old.operand(value, 1)].op == Op::Cast; }

  // For an array and the constants among the indices, the last store that is sure to have run.
  using Stores = std::map<Values, Value>;

  void find_reloads(const Region& region, Stores stores) {
    for (const Value value : region.nodes) {
      if (old.is_control(value) && old[value].op != Op::Parallel) {
        for (const Region& inner : old.control(value).regions) find_reloads(inner, stores);
      }
      if (old[value].op == Op::Parallel) find_reloads(old.region(value), {});
      if ((old[value].op != Op::Load && old[value].op != Op::Store) || is_variable(value)) continue;
      Values key{static_cast<ArrayId>(old[value].imm)};
      for (const Value index : old.indices(value)) key.push_back(old.constant(index) ? index : kNoValue);
      if (old[value].op == Op::Store) {
        stores[key] = old.stored_value(value);
      } else if (const auto found = stores.find(key); found != stores.end()) {
        reloads_[value] = found->second;
      }
    }
  }

  void include(Shadow& to, const Shadow& from) {
    for (const auto flag : {&Shadow::has_twin, &Shadow::has_vectors, &Shadow::is_odd}) {
      grew_ |= from.*flag && !(to.*flag);
      to.*flag |= from.*flag;
    }
  }

  void spread(Value value) {
    const Op op = old[value].op;
    if (op == Op::If) {
      const Control& control = old.control(value);
      for (const Region& arm : control.regions) {
        for (size_t i = 0; i < arm.yields.size(); ++i) include(shadows_[control.results[i]], shadows_[arm.yields[i]]);
      }
      return;
    }
    Shadow found{.has_twin = op == Op::Twin, .has_vectors = is_mark(value), .is_odd = is_mark(value)};
    for (const Value operand : old.operands(value)) {
      const Shadow& input = shadows_[operand];
      found.has_twin |= input.has_twin;
      found.has_vectors |= input.has_vectors;
      found.is_odd = op == Op::Mul || op == Op::Div ? found.is_odd != input.is_odd : found.is_odd || input.is_odd;
    }
    if (is_variable(value)) {
      include(variables_[old[value].imm], found);
      shadows_[value] = variables_[old[value].imm];
    } else if (const auto reload = reloads_.find(value); reload != reloads_.end()) {
      shadows_[value].has_twin = shadows_[reload->second].has_twin && !shadows_[reload->second].has_vectors;
    } else if (is_float(old.type_of(value)) && info(op).effect == Effect::Pure && op != Op::Attach) {
      shadows_[value] = found;
    }
  }

  // The exact value, with its twin's derivative added.
  Value settled(Value value) {
    const Value exact = mapped(value);
    const Shadow& shadow = shadows_[value];
    if (shadow.twin == kNoValue) return exact;
    const Type type = computing_type(old.type_of(value));
    const Value sum = b.binary(Op::Add, b.cast(exact, type), b.cast(shadow.twin, type));
    Value result = b.binary(Op::Attach, b.cast(exact, type), sum);
    if (shadow.is_odd) result = b.binary(Op::Twin, result, b.cast(repeated_of(value), type));
    return b.cast(result, old.type_of(value));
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

  void shadow_variable(Value value) {
    const Op op = old[value].op;
    const Array& array = old.array_of(value);
    Shadow& variable = variables_.at(old[value].imm);
    if (op == Op::Declare) {
      variable.twin = b.declare(array, b.depth());
      if (variable.is_odd) variable.repeated = b.declare(array_like(array, Space::Local, Type::F32), b.depth());
      return;
    }
    const Value twin = emit(value, variable.twin, &TwinLowering::twin_of);
    if (is_float(old.type_of(value))) shadows_[value].twin = twin;
    if (!variable.is_odd || !is_access(op)) return;
    const Values indices = mapped(old.indices(value));
    if (op != Op::Store) shadows_[value].repeated = b.load(variable.repeated, indices);
    if (!is_write(op)) return;
    b.store(variable.repeated, indices, b.binary(Op::Max, repeated_of(value), repeated_of(old.stored_value(value))));
  }

  void shadow_pure(Value value) {
    Shadow& shadow = shadows_[value];
    shadow.twin = emit(value, old[value].imm, &TwinLowering::twin_of);
    for (const Value operand : old.operands(value)) {
      const Value repeated = shadows_[operand].repeated;
      if (!shadow.is_odd || repeated == kNoValue || repeated == shadow.repeated) continue;
      shadow.repeated = shadow.repeated == kNoValue ? repeated : b.binary(Op::Max, shadow.repeated, repeated);
    }
  }

  // Values that are stored and read again must be apart again. Their whole derivative comes through the memory.
  void shadow_reload(Value load, Value stored) {
    const Value is_same = b.binary(Op::Eq, mapped(load), mapped(stored));
    shadows_[load].twin = detach(b, b.select(is_same, twin_of(stored), mapped(load)));
  }

  // Shadows become further results.
  void rewrite_choice(Value value) {
    const Control& control = old.control(value);
    std::vector<Region> arms;
    for (const Region& arm : control.regions) {
      open_like(arm);
      rewrite_nodes(arm.nodes);
      Values yields = mapped(arm.yields);
      for (size_t i = 0; i < arm.yields.size(); ++i) {
        if (!shadows_[control.results[i]].has_twin) continue;
        yields.insert(yields.end(), {twin_of(arm.yields[i]), repeated_of(arm.yields[i])});
      }
      arms.push_back(b.close_region(std::move(yields)));
    }
    b.location = old[value].location;
    const Values results = b.make_if(mapped(old.operand(value, 0)), std::move(arms[0]), std::move(arms[1]));
    map(control.results, results);
    size_t next = control.results.size();
    for (const Value result : control.results) {
      if (!shadows_[result].has_twin) continue;
      shadows_[result].twin = results[next++];
      shadows_[result].repeated = results[next++];
    }
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    Shadow& shadow = shadows_[value];
    if (node.op == Op::If) {
      rewrite_choice(value);
    } else if (is_mark(value)) {
      map(value, mapped(old.operand(value, 0)));
      shadow.twin = twin_of(old.operand(value, 0));
      shadow.repeated = b.cast(mapped(old.operand(value, 1)), Type::F32);
    } else if (node.op == Op::Twin) {
      map(value, settled(old.operand(value, 0)));
      shadow.twin = settled(old.operand(value, 1));
    } else if (shadow.has_twin && reloads_.contains(value)) {
      copy(value);
      shadow_reload(value, reloads_.at(value));
    } else if (shadow.has_twin) {
      copy(value);
      is_variable(value) ? shadow_variable(value) : shadow_pure(value);
    } else if (node.op == Op::Attach || is_write(node.op)) {
      map(value, emit(value, node.imm, &TwinLowering::settled));
    } else {
      copy(value);
    }
  }

  std::vector<Shadow> shadows_;
  std::map<ArrayId, Shadow> variables_;
  std::map<Value, Value> reloads_;  // for a load, what it may well find
  bool grew_ = false;
};

}  // namespace

void lower_twins(Function& function) {
  if (std::ranges::count(function.nodes, Op::Twin, &Node::op) != 0) TwinLowering(function).run();
}

void check_determined(Builder& b, Value repeated, Value derivative) {
  const Value holds =
      b.binary(Op::Or, b.binary_constant(Op::Eq, repeated, 0), b.binary_constant(Op::Eq, derivative, 0));
  b.emit(Op::Check, Type::Void, std::array{holds}, b.function().sites.size());
  const std::string text =
      "a singular vector or eigenvector that is stored here belongs to a repeated value, so it has no derivative; call "
      "svd or sym_eig in the kernel that multiplies the factors together, and keep them in variables";
  b.function().sites.push_back({SiteKind::Assertion, Message{}.add_text(text), b.location});
}

}  // namespace qd::ad

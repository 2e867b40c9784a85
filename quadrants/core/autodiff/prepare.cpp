#include "quadrants/core/autodiff/prepare.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/analysis/resources.h"
#include "quadrants/core/autodiff/twins.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ad {
namespace {

using namespace ir;

constexpr size_t kMaxRun = 16;

// Cuts the chain at stop_grad, and at stores to constant arrays, which loads may be forwarded from.
class ConstantMarking : public Rewriter {
 public:
  ConstantMarking(Function& function, const Options& options) : Rewriter(function), options_(options) {}

 private:
  void rewrite_nodes(std::span<const Value> nodes) override {
    const size_t outer = stopped_.size();
    for (const Value value : nodes) {
      if (old[value].op == Op::StopGradient) stopped_.push_back(old[value].imm);
    }
    Rewriter::rewrite_nodes(nodes);
    stopped_.resize(outer);
  }

  void rewrite(Value value) override {
    const Node& node = old[value];
    if (node.op == Op::StopGradient) return;
    if (node.op == Op::Store && old.array_of(value).space == Space::Argument &&
        !options_.derivatives.contains(node.imm)) {
      return b.store(node.imm, mapped(old.indices(value)), detach(b, mapped(old.stored_value(value))));
    }
    copy(value);
    if (is_access(node.op) && std::ranges::count(stopped_, node.imm) != 0) map(value, detach(b, mapped(value)));
  }

  const Options& options_;
  std::vector<ArrayId> stopped_;
};

// Makes a load and a store of each atomic whose derivative depends on the order of the updates. A parallel loop in
// which that order matters becomes serial.
class Ordering : public Rewriter {
 public:
  Ordering(Function& function, const Options& options, Mode mode)
      : Rewriter(function), options_(options), mode_(mode), uses_(old.count_uses()) {}

 private:
  bool has_derivative(Value value) const {
    return is_access(old[value].op) && is_float(old.array_of(value).type) &&
           (old.array_of(value).space != Space::Argument || options_.derivatives.contains(old[value].imm));
  }
  bool is_ordered(Value value) const {
    return old[value].op == Op::Atomic && has_derivative(value) &&
           (old[value].combine != Combine::Add || uses_[value] != 0);
  }

  bool must_be_serial(Value loop) const {
    const MemoryUsage usage = memory_usage(old, loop, uses_);
    for (const Value load : usage.conflicts) {
      if (mode_ != Mode::Reverse || !has_derivative(load)) continue;
      refuse(b.function(), old[load], CompileError::Kind::Other,
             "this parallel loop reads elements of '" + old.array_of(load).name +
                 "' that its other iterations write, so it cannot be reversed; say qd.loop_config(serialize=True)");
    }
    bool serial = false;
    old.walk(old.region(loop), [&](Value value) {
      if (!has_derivative(value) || old.array_of(value).space == Space::Local) return;
      const Usage use =
          usage.reductions.contains(value) ? Usage::Reduced : usage.by_class.at(old.array_of(value).alias_class);
      const bool needs_order =
          is_ordered(value) || (mode_ == Mode::Reverse && options_.in_order && use == Usage::Contended);
      if (!needs_order || (use == Usage::Owned && !usage.scatters.contains(value))) return;
      serial = true;
      if (first_block_operation(old, old.region(loop)) == kNoValue) return;
      refuse(b.function(), old[value], CompileError::Kind::Other,
             "the derivative of this update depends on the order of the threads in a block");
    });
    return serial;
  }

  void rewrite(Value value) override {
    if (old[value].op == Op::Parallel && must_be_serial(value)) return copy_as_nest(value, 0);
    if (!is_ordered(value)) return copy(value);
    const Values indices = mapped(old.indices(value));
    map(value, b.load(old[value].imm, indices));
    b.store(old[value].imm, indices, b.combine(old[value].combine, mapped(value), mapped(old.stored_value(value))));
  }

  const Options& options_;
  Mode mode_;
  std::vector<uint32_t> uses_;
};

// Only fields are known not to overlap before there is a launch.
void forward_loads_for_any_layout(Function& function) {
  const std::vector<Array> arrays = function.arrays;
  std::optional<ArrayId> unknown;
  function.walk(function.body, [&](Value value) {
    if (!is_access(function[value].op)) return;
    const Array& array = function.array_of(value);
    if (array.space == Space::Argument && !array.is_field) unknown = function[value].imm;
  });
  for (Array& array : function.arrays) {
    if (!unknown || array.space != Space::Argument) continue;
    array.alias_class = *unknown;
    array.shifted_alias = true;
  }
  forward_loads(function);
  function.arrays = arrays;
}

class Unmarking : public Rewriter {
  using Rewriter::Rewriter;

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (op != Op::Twin && (op != Op::Attach || old.operand(value, 0) == old.operand(value, 1))) return copy(value);
    map(value, mapped(old.operand(value, 0)));
  }
};

class IndexChecking : public Rewriter {
 public:
  IndexChecking(Function& function, const std::vector<bool>& wanted) : Rewriter(function), wanted_(wanted) {}

 private:
  void rewrite(Value value) override {
    const bool is_checked = is_access(old[value].op) && wanted_[old[value].imm];
    for (size_t axis = 0; is_checked && axis < old.array_of(value).rank(); ++axis) {
      const size_t site = b.function().sites.size();
      const std::array operands{mapped(old.operand(value, axis)), b.extent(old[value].imm, axis)};
      const Value check = b.emit(Op::CheckIndex, Type::Void, operands, site);
      if (check == kNoValue || b.function()[check].imm != site) continue;
      Message message;
      message.add_text("index ").add_hole(Type::I32);
      message.add_text(
          fmt::format(" is out of bounds for axis {} of '{}', whose extent is ", axis, old.array_of(value).name));
      b.function().sites.push_back({SiteKind::Bounds, message.add_hole(Type::I32), b.location});
    }
    copy(value);
  }

  const std::vector<bool>& wanted_;
};

}  // namespace

Companions prepare(Function& function, const Options& options, Mode mode) {
  const bool is_differentiable = std::ranges::any_of(
      function.nodes, [&](const Node& node) { return is_write(node.op) && options.derivatives.contains(node.imm); });
  const auto call = std::ranges::find(function.nodes, Op::Call, &Node::op);
  if (is_differentiable && call != function.nodes.end()) {
    refuse(function, *call, CompileError::Kind::Other, "a real func that calls itself cannot be differentiated");
  }
  ConstantMarking(function, options).run();
  lower_recursion(function);
  for (Node& node : function.nodes) {
    if (is_access(node.op) && options.repeats.contains(node.imm)) node.imm = options.repeats.at(node.imm);
  }
  resolve_shared_locals(function);
  unroll_short_loops(function);
  promote_locals(function);
  Companions companions = lower_twins(function, options, mode);
  if (is_differentiable) Ordering(function, options, mode).run();
  forward_loads_for_any_layout(function);
  remove_dead_code(function);
  return companions;
}

void finish(Function& function, const std::vector<bool>& needs_checks) {
  Unmarking(function).run();
  remove_dead_code(function);
  if (std::ranges::count(needs_checks, true) != 0) IndexChecking(function, needs_checks).run();
}

ArrayId add_parameter(Declarations& function, std::string name, Type type, size_t rank) {
  Array array{.name = std::move(name), .type = type, .space = Space::Argument, .axes = std::vector<Axis>(rank)};
  array.is_field = true;
  array.slot = function.argument_slots;
  function.argument_slots += 1 + 2 * rank;
  return function.add_array(std::move(array));
}

Value detach(Builder& b, Value value) {
  const Type type = b.type_of(value);
  if (!is_float(type)) return value;
  return b.cast(b.binary_constant(Op::Attach, b.cast(value, is_fp8(type) ? Type::F32 : type), 0), type);
}

std::vector<std::span<const Value>> runs_of(const Function& f, std::span<const Value> nodes) {
  std::vector<std::span<const Value>> runs;
  for (const Value& value : nodes) {
    const auto goes_with = [&](Value member) {
      return f[member].op == f[value].op && f[member].imm == f[value].imm &&
             are_distinct(f, f.indices(member), f.indices(value));
    };
    if (is_access(f[value].op) && !runs.empty() && runs.back().size() < kMaxRun &&
        std::ranges::all_of(runs.back(), goes_with)) {
      runs.back() = {runs.back().data(), runs.back().size() + 1};
    } else {
      runs.emplace_back(&value, 1);
    }
  }
  return runs;
}

Array array_like(const Array& array, Space space, Type type, std::string name) {
  std::vector<int64_t> extents(array.rank());
  std::ranges::transform(array.axes, extents.begin(), &Axis::extent);
  return Array::packed(std::move(name), type, space, extents);
}

}  // namespace qd::ad

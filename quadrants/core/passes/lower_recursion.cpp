#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "quadrants/core/analysis/routines.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// A recursive routine becomes a loop over a stack of its own, so no back end needs calls, every analysis sees all that
// it touches, and running out of stack is a check like any other.
//
// The start of each called routine, and the return from each call, is a numbered site. While `wanted_` is 0, code runs.
// A call or a return sets it to a site. All code is then skipped, the loop goes round, and the same branches are
// entered again until that site is reached. Whatever crosses a site is kept in variables, which a call saves on the
// stack.
class RecursionLowering : public Rewriter {
 public:
  explicit RecursionLowering(Function& function) : Rewriter(function), callees_(callees_of(function)) {
    for (const auto& [call, callee] : callees_) entries_[callee] = 0;
  }

 private:
  // One scalar of a variable.
  struct Cell {
    ArrayId array;
    Values indices;
  };

  Value number(int64_t value) { return b.constant(Type::I32, value); }
  Value wants(int64_t site) { return b.binary_constant(Op::Eq, b.load(wanted_), site); }

  Region region_of(auto&& emit) {
    b.open_region();
    emit();
    return b.close_region();
  }

  void when(Value condition, auto&& emit) { b.make_if(condition, region_of(emit)); }

  void rewrite(Value value) override {
    if (old[value].op == Op::Declare && layout_ && is_hoisted(old[value].imm)) return;
    if (old[value].op != Op::Routine) return copy(value);
    if (!entries_.contains(value)) return rewrite_nodes(old.region(value).nodes);
    // A loop of one round, so that the stack is never a top-level array, which would live in the frame.
    b.open_region();
    lower(value);
    b.make_control(Op::Loop, {}, b.close_region({b.boolean(false)}));
  }

  bool is_hoisted(ArrayId array) const { return layout_->arrays.contains(array) && layout_->arrays.at(array).crosses; }

  void lower(Value routine) {
    const CallLayout& layout = layout_.emplace(old, routine, callees_);
    // Recursions do not overlap, so one stack serves them all.
    if (!stack_) {
      const std::array words{old.integer(old.operand(routine, 0)).value_or(0) / 4};
      stack_ = b.function().add_array(Array::packed("the stack", Type::U32, Space::Local, words));
    }
    b.emit(Op::Declare, Type::Void, {}, *stack_);
    top_ = b.declare_scalar(Type::I32, b.depth(), number(0));
    wanted_ = b.declare_scalar(Type::I32, b.depth(), number(0));
    variables_.clear();
    for (const auto& [array, lifetime] : layout.arrays) {
      if (lifetime.crosses) b.emit(Op::Declare, Type::Void, {}, array);
    }
    for (const auto& [value, lifetime] : layout.values) {
      if (lifetime.crosses) variables_[value] = b.declare_scalar(old.type_of(value), b.depth());
    }
    for (const auto& [control, lifetime] : layout.controls) {
      variables_[control] = b.declare_scalar(Type::I32, b.depth());
      if (old[control].op == Op::For) variables_[old.region(control).params[0]] = variables_[control];
    }
    b.open_region();
    lower_split(routine);
    b.make_control(Op::Loop, {}, b.close_region({b.unary(Op::Not, wants(0))}));
    layout_.reset();
  }

  Value fetch(Value value) {
    const auto variable = variables_.find(value);
    return variable == variables_.end() ? mapped(value) : b.load(variable->second);
  }

  void lower_stretch(std::span<const Value> nodes) {
    const Region stretch{.nodes = {nodes.begin(), nodes.end()}};
    const auto publish = [&](Value value) {
      if (variables_.contains(value)) b.store(variables_[value], {}, mapped(value));
    };
    // Those that the stretch itself makes are mapped again before their use.
    old.walk(stretch, [&](Value node) {
      old.for_each_use(node, [&](Value used) {
        if (variables_.contains(used)) map(used, fetch(used));
      });
    });
    rewrite_nodes(nodes);
    for (const Value node : nodes) {
      publish(node);
      if (old.is_control(node)) std::ranges::for_each(old.control(node).results, publish);
    }
  }

  void lower_region(const Region& region) {
    for (std::span rest(region.nodes); !rest.empty();) {
      const size_t plain =
          std::ranges::find_if(rest, [&](Value node) { return layout_->is_split(node); }) - rest.begin();
      if (plain > 0) {
        when(wants(0), [&] { lower_stretch(rest.first(plain)); });
      } else {
        lower_split(rest[0]);
      }
      rest = rest.subspan(std::max<size_t>(plain, 1));
    }
  }

  void lower_split(Value node) {
    b.location = old[node].location;
    if (old[node].op == Op::Call) return lower_call(node);
    if (old[node].op == Op::If) return lower_if(node);
    if (is_loop(old[node].op)) return lower_loop(node);
    if (!entries_.contains(node)) return lower_region(old.region(node));
    const int64_t entry = entries_[node] = ++sites_;
    when(wants(0), [&] { b.store(variables_[node], {}, number(0)); });
    when(wants(entry), [&] { b.store(wanted_, {}, number(0)); });
    lower_region(old.region(node));
    when(wants(0), [&] { b.store(wanted_, {}, b.load(variables_[node])); });
  }

  void lower_if(Value node) {
    int64_t last_in_then = sites_;
    old.walk(old.region(node, 0),
             [&](Value inner) { last_in_then += callees_.contains(inner) || entries_.contains(inner); });
    const Value takes_then =
        b.select(wants(0), fetch(old.operand(node, 0)), b.binary_constant(Op::Le, b.load(wanted_), last_in_then));
    Region then = region_of([&] { lower_region(old.region(node, 0)); });
    b.make_if(takes_then, std::move(then), region_of([&] { lower_region(old.region(node, 1)); }));
  }

  void lower_loop(Value node) {
    const bool counts = old[node].op == Op::For;
    const auto in_range = [&] {
      return counts ? b.binary(Op::Lt, b.load(variables_[node]), fetch(old.operand(node, 1))) : b.boolean(true);
    };
    if (counts) when(wants(0), [&] { b.store(variables_[node], {}, fetch(old.operand(node, 0))); });
    when(b.select(wants(0), in_range(), b.boolean(true)), [&] {
      b.open_region();
      lower_region(old.region(node));
      if (counts)
        when(wants(0), [&] { b.store(variables_[node], {}, b.binary_constant(Op::Add, b.load(variables_[node]), 1)); });
      const Value again = b.binary(Op::And, b.binary(Op::And, wants(0), in_range()), fetch(old.region(node).yields[0]));
      b.make_control(Op::Loop, {}, b.close_region({again}));
    });
  }

  std::vector<Cell> kept_by(Value call) {
    std::vector<Cell> cells;
    for (const auto* lifetimes : {&layout_->values, &layout_->controls}) {
      for (const auto& [value, lifetime] : *lifetimes) {
        if (layout_->is_kept(lifetime, call)) cells.push_back({variables_[value], {}});
      }
    }
    for (const auto& [id, lifetime] : layout_->arrays) {
      const Array& array = old.arrays[id];
      for (int64_t position = 0; layout_->is_kept(lifetime, call) && position < array.element_count(); ++position) {
        Cell& cell = cells.emplace_back(id, Values{});
        for (const Axis& axis : array.axes)
          cell.indices.push_back(number(position * size_of(array.type) / axis.stride % axis.extent));
      }
    }
    return cells;
  }

  // Moves each cell to the stack from `start` on, or back.
  void transfer(const std::vector<Cell>& cells, Value start, bool saves) {
    for (const auto& [array, indices] : cells) {
      const Type type = b.function().arrays[array].type;
      const Type as_bits = make_type(TypeKind::Unsigned, bits_of(type));
      Value bits = saves ? b.cast(b.bit_cast(b.load(array, indices), as_bits), Type::U64) : b.constant(Type::U64, 0);
      for (int shift = 0; shift < bits_of(type); shift += 32) {
        const std::array at{std::exchange(start, b.binary_constant(Op::Add, start, 1))};
        if (saves) b.store(*stack_, at, b.cast(b.binary_constant(Op::Shr, bits, shift), Type::U32));
        if (!saves)
          bits = b.binary(Op::Or, bits, b.binary_constant(Op::Shl, b.cast(b.load(*stack_, at), Type::U64), shift));
      }
      if (!saves) b.store(array, indices, b.bit_cast(b.cast(bits, as_bits), type));
    }
  }

  void check_room(Value top) {
    const int64_t room = b.function().arrays[*stack_].element_count();
    std::vector<Site>& sites = b.function().sites;
    sites.push_back({SiteKind::Assertion,
                     Message{}.add_text(fmt::format("the recursion is too deep for its stack of {} bytes", 4 * room)),
                     b.location});
    b.emit(Op::Check, Type::Void, std::array{b.binary_constant(Op::Le, top, room)}, sites.size() - 1);
  }

  void lower_call(Value call) {
    const Value callee = callees_.at(call);
    const std::vector<Cell> cells = kept_by(call);
    const int64_t site = ++sites_;
    int64_t words = 0;
    for (const Cell& cell : cells) words += (bits_of(b.function().arrays[cell.array].type) + 31) / 32;
    const Value is_running = wants(0);
    Region calling = region_of([&] {
      const Value top = b.binary_constant(Op::Add, b.load(top_), words);
      check_room(top);
      transfer(cells, b.load(top_), true);
      b.store(top_, {}, top);
      b.store(variables_[callee], {}, number(site));
      b.store(wanted_, {}, number(entries_[callee]));
    });
    Region returning = region_of([&] {
      when(wants(site), [&] {
        b.store(top_, {}, b.binary_constant(Op::Sub, b.load(top_), words));
        transfer(cells, b.load(top_), false);
        b.store(wanted_, {}, number(0));
      });
    });
    b.make_if(is_running, std::move(calling), std::move(returning));
  }

  std::map<Value, Value> callees_;
  std::map<Value, int64_t> entries_;  // the site of each routine that is called
  std::optional<CallLayout> layout_;
  // For values that cross a site. Also, by their node, a For's counter and the site that a routine returns to.
  std::map<Value, ArrayId> variables_;
  std::optional<ArrayId> stack_;
  ArrayId top_ = 0;
  ArrayId wanted_ = 0;
  int64_t sites_ = 0;
};

}  // namespace

void lower_recursion(Function& function) {
  if (std::ranges::count(function.nodes, Op::Routine, &Node::op) != 0) RecursionLowering(function).run();
}

}  // namespace qd::ir

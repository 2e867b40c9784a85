#include <algorithm>

#include "quadrants/core/frontend/block.h"
#include "quadrants/core/graph/elements.h"

namespace qd::graph {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kBlockThreads = 128;
// A team grows only while each of its threads has this many terms.
constexpr int64_t kTermsPerMember = 2;

class LoopKernel {
 public:
  explicit LoopKernel(const StageSource& source)
      : source_(source),
        graph_(source.graph),
        stage_(source.stage),
        w_(graph_, source.options.name),
        b_(w_.b),
        elements_(source, w_),
        extents_(graph_.long_extents(graph_[stage_.root].shape)) {}

  KernelCall write() {
    for (const NodeId id : stage_.totals) reduce_all(id);
    if (stage_.row_loops == 0) {
      write_elements();
    } else if (const auto size = team_size()) {
      write_rows_in_teams(*size);
    } else {
      w_.parallel_loops(w_.indices(row_extents()), [&](const Values& row) { write_row(row, {}); });
    }
    return w_.finish();
  }

 private:
  Shape row_extents() const { return {extents_.begin(), extents_.begin() + stage_.row_loops}; }

  // One long loop suits lanes and threads better than several short ones.
  void for_each_element(NodeId id, const std::function<void(const Values&, Value element)>& use, bool is_flat) {
    const Shape extents = graph_.long_extents(graph_[id].shape);
    w_.parallel_loops(is_flat ? Values{w_.index(graph_.host.product(extents))} : w_.indices(extents),
                      [&](const Values& loops) {
                        const Values indices = is_flat ? loops : elements_.spread(id, loops);
                        use(indices, is_flat ? elements_.at_position(id, loops[0]) : elements_.at(id, indices));
                      });
  }

  bool can_flatten(NodeId id) { return graph_.long_extents(graph_[id].shape).size() > 1 && elements_.is_flat(id); }

  void write_elements() {
    const View& result = *source_.views.of(stage_.root);
    const bool is_flat = can_flatten(stage_.root);
    const View target = is_flat ? *source_.views.flattened(result) : result;
    for_each_element(stage_.root, [&](const Values& at, Value element) { w_.store(target, at, element); }, is_flat);
  }

  void reduce_all(NodeId id) {
    const Node& node = graph_[id];
    const Reducer reducer(b_, node.combine, node.type);
    const ir::ArrayId total = b_.declare_scalar(reducer.partial_type(), 0, reducer.start());
    for_each_element(
        node.inputs[0],
        [&](const Values&, Value element) { b_.update(Op::Atomic, total, {}, reducer.term(element), node.combine); },
        can_flatten(node.inputs[0]));
    elements_.provide(id, elements_.spread(id, {}), reducer.result(b_.load(total)));
  }

  // How many GPU threads share a row: a power of two that the host picks for each call. Neighbouring threads should
  // read neighbouring elements, so columns get a team only if they are too few to fill the device.
  std::optional<HostValue> team_size() {
    constexpr int64_t kEnoughThreads = 1 << 15;
    if (!source_.options.for_gpu) return std::nullopt;
    const auto first = std::ranges::find(stage_.for_each_row, Kind::Reduce,
                                         [&](const Stage::Hoisted& each) { return graph_[each.node].kind; });
    const Node& reduce = graph_[first->node];
    if (reduce.block != 0) return std::nullopt;
    HostValues& host = graph_.host;
    HostValue wanted =
        host.apply_constant(Op::FloorDiv, graph_[reduce.inputs[0]].shape[reduce.numbers.back()], kTermsPerMember);
    if (graph_.reduces_columns(first->node))
      wanted = host.apply(Op::Min, wanted,
                          host.apply(Op::FloorDiv, host.integer(kEnoughThreads),
                                     host.apply_constant(Op::Max, host.product(row_extents()), 1)));
    HostValue size = host.integer(1);
    for (int64_t more = 2; more <= kBlockThreads; more *= 2)
      size = host.select(host.apply_constant(Op::Lt, wanted, more), size, host.integer(more));
    return size;
  }

  void write_rows_in_teams(HostValue size) {
    HostValues& host = graph_.host;
    const Shape extents = row_extents();
    const HostValue rows = host.product(extents);
    const HostValue teams = host.apply(Op::FloorDiv, host.integer(kBlockThreads), size);
    const HostValue blocks = host.divide_up(rows, teams);
    if (!host.holds(host.apply_constant(Op::Le, blocks, INT32_MAX)))
      throw CompileError(CompileError::Kind::Other, "there are too many rows to reduce on a GPU");
    w_.parallel_loops({w_.index(blocks), w_.index_constant(kBlockThreads)}, [&](const Values& loops) {
      frontend::set_block_dim(w_.c, kBlockThreads);
      thread_ = loops[1];
      const Value first_row = b_.binary(Op::Mul, b_.cast(loops[0], Type::I64), w_.passed(teams));
      Value position = b_.binary(Op::Add, first_row, b_.cast(b_.binary(Op::Quot, thread_, w_.index(size)), Type::I64));
      const Team team{b_.binary(Op::Rem, thread_, w_.index(size)), w_.index(size),
                      b_.binary(Op::Lt, position, w_.passed(rows))};
      // A team past the last row must still reach the barriers.
      position = b_.select(team.has_row, position, first_row);
      Values row(extents.size());
      for (size_t axis = row.size(); --axis > 0; position = b_.binary(Op::Quot, position, w_.passed(extents[axis])))
        row[axis] = b_.cast(b_.binary(Op::Rem, position, w_.passed(extents[axis])), Type::I32);
      row[0] = b_.cast(position, Type::I32);
      write_row(row, team);
    });
  }

  // Halves the team until its first thread has the whole, which all then read.
  Value merge_in_team(const Reducer& reducer, Value partial, const Team& team) {
    const auto [entry, is_new] = shared_.try_emplace(reducer.partial_type());
    if (is_new) entry->second = frontend::declare_shared(w_.c, "partials", reducer.partial_type(), {kBlockThreads}, {});
    const ir::ArrayId shared = entry->second;
    b_.store(shared, std::array{thread_}, partial);
    w_.barrier();
    w_.repeat(w_.index_constant(0), b_.unary(Op::Ctz, team.size), {}, [&](Value round, const Values&) {
      const Value distance = b_.binary(Op::Shr, team.size, b_.binary_constant(Op::Add, round, 1));
      w_.when(b_.binary(Op::Lt, team.member, distance), [&] {
        const Value other = b_.load(shared, std::array{b_.binary(Op::Add, thread_, distance)});
        b_.store(shared, std::array{thread_}, reducer.merge(b_.load(shared, std::array{thread_}), other));
      });
      w_.barrier();
      return Values{};
    });
    const Value whole = b_.load(shared, std::array{b_.binary(Op::Sub, thread_, team.member)});
    w_.barrier();
    return whole;
  }

  void write_row(const Values& row, const std::optional<Team>& team) {
    for (const auto& [id, loops] : stage_.for_each_row) {
      Values indices;
      for (const int loop : loops) indices.push_back(loop < 0 ? w_.index_constant(0) : row[loop]);
      if (team && graph_[id].kind == Kind::Reduce && graph_[id].block == 0) {
        const Reducer reducer(b_, graph_[id].combine, graph_[id].type);
        const Value whole = merge_in_team(reducer, elements_.partial_reduction(id, indices, team), *team);
        elements_.provide(id, indices, reducer.result(whole));
      }
      elements_.at(id, indices);
    }
    if (row.size() == extents_.size()) {
      const Value writes =
          team ? b_.binary(Op::And, team->has_row, b_.binary_constant(Op::Eq, team->member, 0)) : b_.boolean(true);
      return w_.when(writes, [&] { elements_.write_root(row); });
    }
    const auto write_last_axis = [&](Values loops) {
      loops.emplace_back();
      elements_.along(w_.index(extents_.back()), team, {}, [&](Value index, const Values&) {
        loops.back() = index;
        elements_.write_root(loops);
        return Values{};
      });
    };
    w_.serial_loops(w_.indices({extents_.begin(), extents_.end() - 1}), write_last_axis, row);
  }

  const StageSource& source_;
  Graph& graph_;
  const Stage& stage_;
  KernelWriter w_;
  ir::Builder& b_;
  Elements elements_;
  Shape extents_;
  Value thread_ = ir::kNoValue;
  std::map<Type, ir::ArrayId> shared_;
};

}  // namespace

KernelCall loop_kernel(const StageSource& source) { return LoopKernel(source).write(); }

}  // namespace qd::graph

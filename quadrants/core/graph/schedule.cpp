#include "quadrants/core/graph/schedule.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "quadrants/core/frontend/operators.h"
#include "quadrants/core/graph/views.h"

namespace qd::graph {
namespace {

// In the op table's cycles: about what writing a value and reading it back costs.
constexpr float kCostly = 8;
// These two bound the size of a kernel.
constexpr size_t kMaxReads = 4;
constexpr int kMaxDepth = 200;

// What indexes an axis: one of its stage's loops, counted from zero, or one of these.
constexpr int kUnit = -1;
constexpr int kReducing = 1 << 28;  // and up: a reduction's own loop
constexpr int kDerived = 1 << 29;   // and up: arithmetic on other indices

// One way in which a stage reads a node.
struct Read {
  NodeId stage;
  std::vector<int> axes;
  bool is_repeated = false;  // by a loop that does not index it
  int depth = 0;

  // How many loops index it, if they are the outermost of its stage, in order.
  std::optional<size_t> leading_loops() const {
    int count = 0;
    for (const int axis : axes) {
      if (axis != kUnit && axis != count++) return std::nullopt;
    }
    return count;
  }
};

// Visits each node after all that read it.
class Scheduler {
 public:
  Scheduler(Graph& graph, const Nodes& outputs)
      : graph_(graph), arguments_(graph), live_(graph.live_nodes(outputs)), facts_(graph.size()) {
    for (const NodeId id : live_) {
      for (const NodeId input : std::set(graph[id].inputs.begin(), graph[id].inputs.end())) ++facts_[input].readers;
    }
    for (const NodeId id : live_) estimate(id);
    for (const NodeId id : outputs) facts_[id].is_stored = true;
  }

  std::vector<Stage> run() {
    for (auto id = live_.rbegin(); id != live_.rend(); ++id) visit(*id);
    std::vector<Stage> stages;
    for (auto& [root, stage] : stages_) {
      std::ranges::reverse(stage.totals);
      std::ranges::reverse(stage.for_each_row);
      std::erase_if(stage.for_each_row, [rows = stage.row_loops](const Stage::Hoisted& each) {
        return std::ranges::max(each.loops) >= static_cast<int>(rows);
      });
      stages.push_back(std::move(stage));
    }
    return stages;
  }

 private:
  struct Facts {
    float cycles = 0;  // to compute it from memory, products and reductions
    int readers = 0;
    bool follows_reduction = false;
    bool is_stored = false;
    std::vector<Read> reads;
  };

  float own_cycles(const Node& node) const {
    if (node.kind == Kind::Derivative) return 2;
    if (node.kind != Kind::Elementwise) return node.kind == Kind::Cast || node.kind == Kind::Pad ? 1 : 0;
    if (node.name == "pow" && graph_[node.inputs[1]].kind == Kind::Scalar) {
      const auto exponent = graph_.host.fixed(graph_[node.inputs[1]].values[0]);
      if (exponent && std::fabs(exponent->cast(Type::F64).as_real() - 2) <= 1) return 1;
    }
    return info(frontend::operator_named(node.name).op).cycles;
  }

  void estimate(NodeId id) {
    const Node& node = graph_[id];
    Facts& facts = facts_[id];
    facts.follows_reduction = node.kind == Kind::Reduce;
    if (node.kind == Kind::Reduce || node.is_product()) return;
    facts.cycles = own_cycles(node);
    for (const NodeId input : std::set(node.inputs.begin(), node.inputs.end())) {
      // A costly node with several readers makes its own decision.
      const bool is_shared = facts_[input].cycles >= kCostly && facts_[input].readers > 1;
      facts.cycles = std::min(facts.cycles + (is_shared ? 0 : facts_[input].cycles), kCostly);
      facts.follows_reduction |= facts_[input].follows_reduction;
    }
  }

  size_t loops_of(NodeId stage) const { return graph_.long_extents(graph_[stage].shape).size(); }

  bool fits_reduction(NodeId id, const Read& read) {
    Stage& stage = stages_.at(read.stage);
    const auto loops = read.leading_loops();
    if (!loops || stage.product) return false;
    if (*loops == 0) return true;
    if (stage.row_loops != 0 && stage.row_loops != *loops) return false;
    if (graph_.reduces_columns(id) && *loops != loops_of(read.stage)) return false;
    stage.row_loops = *loops;
    return true;
  }

  bool fits_product(NodeId id, const Read& read) {
    Stage& stage = stages_.at(read.stage);
    if (read.leading_loops() != loops_of(read.stage) || stage.product || stage.row_loops != 0 || !stage.totals.empty())
      return false;
    stage.product = id;
    return true;
  }

  // Each read must run along the whole of a row.
  bool can_keep(NodeId id) {
    std::vector<Read>& reads = facts_[id].reads;
    Stage& stage = stages_.at(reads[0].stage);
    const Node& root = graph_[stage.root];
    const size_t rows = stage.row_loops;
    const auto runs_along_row = [&](Read read) {
      std::erase(read.axes, kUnit);
      if (read.stage != stage.root || read.axes.back() >= kDerived) return false;
      const bool is_last_loop = read.axes.back() >= static_cast<int>(rows);
      read.axes.pop_back();
      return is_last_loop && read.leading_loops() == rows;
    };
    if (stage.kept || rows == 0 || rows + 1 != loops_of(stage.root) || graph_[id].type != root.type ||
        graph_.long_extents(graph_[id].shape) != graph_.long_extents(root.shape) ||
        !std::ranges::all_of(reads, runs_along_row)) {
      return false;
    }
    stage.kept = id;
    // The earliest reduction computes it, and that was the last to be visited.
    reads = {std::ranges::max(reads, {}, [](const Read& read) { return std::ranges::max(read.axes); })};
    return true;
  }

  bool can_inline(NodeId id) {
    const Node& node = graph_[id];
    const Facts& facts = facts_[id];
    if (node.kind == Kind::Reduce || node.is_product()) {
      return facts.reads.size() == 1 &&
             (node.is_product() ? fits_product(id, facts.reads[0]) : fits_reduction(id, facts.reads[0]));
    }
    if (node.inputs.empty() || arguments_.of(id)) return true;
    if (facts.reads.size() > kMaxReads || std::ranges::max(facts.reads, {}, &Read::depth).depth > kMaxDepth)
      return false;
    const bool computes = node.kind < Kind::Copy;
    // What may fail stays under the `where` that may mask it.
    if (!computes || facts.cycles < kCostly || graph_.may_fail(id)) return true;
    if (facts.reads.size() > 1) return can_keep(id);
    return !facts.reads[0].is_repeated || (facts.follows_reduction && facts.reads[0].leading_loops());
  }

  void start_stage(NodeId id) {
    stages_[id] = {.root = id};
    Read whole{.stage = id};
    int loop = 0;
    for (const HostValue extent : graph_[id].shape) whole.axes.push_back(graph_.is_unit(extent) ? kUnit : loop++);
    facts_[id].reads = {whole};
    if (graph_[id].kind == Kind::Reduce) fits_reduction(id, whole);
    if (graph_[id].is_product()) fits_product(id, whole);
  }

  void visit(NodeId id) {
    const Node& node = graph_[id];
    Facts& facts = facts_[id];
    if (!facts.is_stored && facts.reads.empty()) return;
    if (facts.is_stored || !can_inline(id)) start_stage(id);
    for (const Read& read : facts.reads) {
      Stage& stage = stages_.at(read.stage);
      const auto loops = read.leading_loops();
      if (loops == 0 && node.kind == Kind::Reduce) stage.totals.push_back(id);
      if (loops > 0 && ((read.is_repeated && !graph_.may_fail(id)) || node.kind == Kind::Reduce) &&
          (id != read.stage || node.kind == Kind::Reduce))
        stage.for_each_row.push_back({id, read.axes});
      if (node.is_product()) {
        read_operands(node, read);
        continue;
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) add_read(node.inputs[i], input_read(id, i, read));
    }
  }

  void add_read(NodeId id, Read read) {
    for (size_t axis = 0; axis < read.axes.size(); ++axis) {
      if (graph_.is_unit(graph_[id].shape[axis])) read.axes[axis] = kUnit;
    }
    if (graph_[id].inputs.empty()) return;
    ++read.depth;
    for (Read& known : facts_[id].reads) {
      if (known.stage != read.stage || known.axes != read.axes) continue;
      known.is_repeated |= read.is_repeated;
      known.depth = std::max(known.depth, read.depth);
      return;
    }
    // One more than the limit decides the matter, and reads of an argument's views decide nothing.
    if (facts_[id].reads.size() <= kMaxReads) facts_[id].reads.push_back(std::move(read));
  }

  Read input_read(NodeId id, size_t position, Read read) {
    const Node& node = graph_[id];
    const Shape& shape = graph_[node.inputs[position]].shape;
    const std::vector<int> own = std::exchange(read.axes, std::vector<int>(shape.size()));
    if (node.broadcasts_inputs() || position > 0) {
      std::copy(own.end() - shape.size(), own.end(), read.axes.begin());
      read.is_repeated |= graph_.long_extents(shape).size() < graph_.long_extents(node.shape).size();
      return read;
    }
    if (node.kind == Kind::Reshape && graph_.keeps_axes(id)) {
      read.axes = across_unit_axes(graph_, own, node.shape, shape, kUnit);
      return read;
    }
    read.is_repeated &= node.kind != Kind::Reduce;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (node.kind == Kind::Permute) {
        read.axes[node.numbers[axis]] = own[axis];
      } else if (node.kind == Kind::Reduce) {
        const bool is_reduced = std::ranges::count(node.numbers, axis) != 0;
        read.axes[axis] = !is_reduced ? own[axis] : (node.block != 0 ? kDerived : kReducing) + next_index_++;
      } else {
        const bool is_untouched = node.kind != Kind::Reshape && graph_.host.is_fixed(node.values[axis], 0) &&
                                  graph_.host.canonical(shape[axis]) == graph_.host.canonical(node.shape[axis]);
        read.axes[axis] = is_untouched ? own[axis] : kDerived + next_index_++;
      }
    }
    return read;
  }

  // A product reads its operands through strides.
  void read_operands(const Node& product, const Read& read) {
    for (NodeId id : std::span(product.inputs).first(2)) {
      if (arguments_.of(id)) continue;
      while (graph_[id].kind == Kind::Permute || graph_[id].kind == Kind::Copy ||
             (graph_[id].kind == Kind::Reshape && graph_.keeps_axes(id))) {
        id = graph_[id].inputs[0];
      }
      facts_[id].is_stored = true;
    }
    if (product.kind != Kind::ScaledGemm) return;
    add_read(product.inputs[2], {.stage = read.stage});
    add_read(product.inputs[3], {.stage = read.stage});
    // The fallback is rare, so it recomputes all that it can. Its own sum is the first reduction on the way.
    Nodes pending{product.inputs[4]};
    while (graph_[pending[0]].kind == Kind::Reshape) pending[0] = graph_[pending[0]].inputs[0];
    pending = graph_[pending[0]].inputs;
    for (std::set<NodeId> seen; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      facts_[id].is_stored |= graph_[id].kind == Kind::Reduce || graph_[id].is_product();
      if (facts_[id].is_stored || !seen.insert(id).second) continue;
      pending.insert(pending.end(), graph_[id].inputs.begin(), graph_[id].inputs.end());
    }
  }

  Graph& graph_;
  Views arguments_;
  Nodes live_;
  std::vector<Facts> facts_;
  std::map<NodeId, Stage> stages_;
  int next_index_ = 0;
};

}  // namespace

std::vector<Stage> schedule(Graph& graph, const Nodes& outputs) { return Scheduler(graph, outputs).run(); }

}  // namespace qd::graph

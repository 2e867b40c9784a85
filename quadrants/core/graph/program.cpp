#include "quadrants/core/graph/program.h"

#include <fmt/core.h>

#include <algorithm>

#include "quadrants/core/graph/rules.h"
#include "quadrants/core/graph/stage_kernels.h"

namespace qd::graph {
namespace {

// Each output gets memory of its own, even if it is an argument or is returned twice.
void separate_outputs(Graph& graph, Nodes& outputs) {
  std::set<NodeId> seen;
  for (NodeId& id : outputs) {
    if (!graph[id].inputs.empty() && seen.insert(id).second) continue;
    id = graph.add({Kind::Copy, graph[id].type, graph[id].shape, {id}, {}, {&id - outputs.data()}});
  }
}

void for_each_view(const Step& step, auto&& visit) {
  visit(step.result);
  if (step.kernel) std::ranges::for_each(step.kernel->arrays, visit);
  if (!step.product) return;
  visit(step.product->left);
  visit(step.product->right);
  std::ranges::for_each(step.product->epilogue.arrays, visit);
}

std::vector<HostValue> host_values_of(const std::vector<Step>& steps) {
  std::vector<HostValue> values;
  const auto add_scalars = [&](const KernelCall& call) {
    for (const KernelCall::Scalar& scalar : call.scalars) values.push_back(scalar.value);
  };
  for (const Step& step : steps) {
    values.push_back(step.bytes);
    for_each_view(step, [&](const View& view) {
      values.push_back(view.offset);
      values.insert(values.end(), view.extents.begin(), view.extents.end());
      values.insert(values.end(), view.strides.begin(), view.strides.end());
    });
    if (step.kernel) add_scalars(*step.kernel);
    if (step.product) add_scalars(step.product->epilogue);
  }
  return values;
}

void note_lifetimes(Program& program) {
  std::set<uint32_t> read_later;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    for_each_view(*step, [&](const View& view) {
      if (view.buffer >= program.arguments + program.outputs.size() && read_later.insert(view.buffer).second)
        step->expired.push_back(view.buffer);
    });
  }
}

std::string explanation_of(const Graph& graph, const Rewritten& rewritten, const std::vector<Stage>& stages) {
  std::map<NodeId, std::string> notes;
  for (const Stage& stage : stages) notes[stage.root] = fmt::format("  # written by pass {}", notes.size() + 1);
  std::string text;
  const Nodes live = graph.live_nodes(rewritten.outputs);
  std::set<NodeId> shown;
  for (auto id = live.rbegin(); id != live.rend(); ++id) {
    const auto inputs = graph[*id].usual_inputs();
    if (shown.contains(*id) || notes.contains(*id)) shown.insert(inputs.begin(), inputs.end());
  }
  for (const NodeId id : live) {
    if (shown.contains(id) || notes.contains(id)) text += graph.listing(id) + notes[id] + "\n";
  }
  text += "return";
  for (const NodeId id : rewritten.outputs) text += fmt::format(" %{}", id);
  for (const std::string& remark : rewritten.remarks) text += "\n" + remark;
  const bool has_product = std::ranges::any_of(live, [&](NodeId id) { return graph[id].kind == Kind::ScaledGemm; });
  if (rewritten.remarks.empty() && !has_product) text += "\nThe FP8 rewrite found no matrix product.";
  return text;
}

}  // namespace

Program lower(Graph graph, const Nodes& outputs, const LoweringOptions& options) {
  Rewritten rewritten = rewrite(graph, outputs, options.fast_math);
  separate_outputs(graph, rewritten.outputs);
  const std::vector<Stage> stages = schedule(graph, rewritten.outputs);

  Program program{.arguments = graph.arguments().size(), .explanation = explanation_of(graph, rewritten, stages)};
  program.buffers = program.arguments;
  Views views(graph);
  for (const NodeId id : rewritten.outputs) program.outputs.push_back(views.store(id, program.buffers++));
  for (const Stage& stage : stages) {
    if (std::ranges::count(rewritten.outputs, stage.root) == 0) views.store(stage.root, program.buffers++);
  }
  for (const Stage& stage : stages) {
    const Node& root = graph[stage.root];
    Step& step = program.steps.emplace_back();
    step.result = *views.of(stage.root);
    step.bytes = graph.host.apply_constant(ir::Op::Mul, graph.host.product(root.shape), size_of(root.type));
    const StageSource source{graph, views, stage, options};
    if (!stage.product) {
      step.kernel = loop_kernel(source);
      continue;
    }
    const Node& product = graph[*stage.product];
    if (options.for_gpu) step.kernel = tiled_product_kernel(source);
    if (!options.for_gpu || product.kind == Kind::ScaledGemm) {
      step.product =
          Product{*views.of(product.inputs[0]), *views.of(product.inputs[1]), product.type, epilogue_kernel(source)};
    }
  }
  note_lifetimes(program);
  program.host = graph.host.compile(host_values_of(program.steps));
  return program;
}

}  // namespace qd::graph

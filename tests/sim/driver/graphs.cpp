#include "driver/graphs.h"

#include <algorithm>
#include <set>

#include "driver/driver.h"

namespace qd::sim {

Graphs::Graph& Graphs::graph(Handle handle) {
  const auto found = parts_.find(handle);
  require(found != parts_.end() && !found->second.expired(), Status::kInvalidValue, "there is no such graph");
  return *found->second.lock();
}

std::shared_ptr<Graphs::Root>& Graphs::executable(Handle handle) {
  require(executables_.contains(handle), Status::kInvalidValue, "there is no such executable graph");
  return executables_[handle];
}

Graphs::Handle Graphs::create(int device) {
  const Handle handle = next_++;
  graphs_[handle] = {device, std::make_shared<Graph>(handle, handle)};
  parts_[handle] = graphs_[handle].graph;
  return handle;
}

void Graphs::destroy(Handle graph) {
  require(graphs_.erase(graph) != 0, Status::kInvalidValue, "the graph to destroy is not one that was created");
  std::erase_if(parts_, [](const auto& entry) { return entry.second.expired(); });
}

Graphs::Node& Graphs::add_node(Handle handle, std::span<void* const> dependencies) {
  std::vector<Node>& nodes = graph(handle).nodes;
  Node node{next_++};
  for (void* each : dependencies) {
    const auto dependency = reinterpret_cast<Handle>(each);
    require(std::ranges::count(nodes, dependency, &Node::handle) == 1 &&
                std::ranges::count(node.dependencies, dependency) == 0,
            Status::kInvalidValue, "a dependency is in another graph, or is given twice");
    node.dependencies.push_back(dependency);
  }
  return nodes.emplace_back(std::move(node));
}

Graphs::Handle Graphs::add_kernel(Handle handle, std::span<void* const> dependencies, KernelWork work) {
  const Handle node = add_node(handle, dependencies).handle;
  graphs_.at(graph(handle).root).kernels[node] = std::move(work);
  return node;
}

Graphs::Handle Graphs::create_condition(Handle handle, std::optional<uint32_t> initial) {
  graphs_.at(graph(handle).root).conditions[next_] = {handle, initial};
  return next_++;
}

std::pair<Graphs::Handle, Graphs::Handle*> Graphs::add_conditional(Handle handle, std::span<void* const> dependencies,
                                                                   Conditional how) {
  const Handle root = graph(handle).root;
  auto& conditions = graphs_.at(root).conditions;
  const auto found = conditions.find(how.condition);
  require(found != conditions.end() && !found->second.is_used &&
              (found->second.graph == handle || found->second.graph == root),
          Status::kInvalidValue, "the condition is of another graph, or has a node already");
  Node& node = add_node(handle, dependencies);
  found->second.is_used = true;
  node.how = how;
  node.body = std::make_shared<Graph>(next_++, root);
  parts_[node.body->handle] = node.body;
  return {node.handle, &node.body->handle};
}

// Of the nodes that are ready, the newest goes first, so that a missing edge shows.
std::shared_ptr<Graphs::Graph> Graphs::in_running_order(const Graph& graph) {
  auto ordered = std::make_shared<Graph>(graph.handle, graph.root);
  std::vector<Node> waiting(graph.nodes.rbegin(), graph.nodes.rend());
  std::set<Handle> done;
  while (!waiting.empty()) {
    const auto next = std::ranges::find_if(waiting, [&](const Node& node) {
      return std::ranges::all_of(node.dependencies, [&](Handle each) { return done.contains(each); });
    });
    done.insert(next->handle);
    if (next->body) next->body = in_running_order(*next->body);
    ordered->nodes.push_back(*next);
    waiting.erase(next);
  }
  return ordered;
}

Graphs::Handle Graphs::instantiate(Handle handle) {
  require(graphs_.contains(handle), Status::kInvalidValue, "only an outermost graph can be instantiated");
  auto made = std::make_shared<Root>(graphs_[handle]);
  for (const auto& [number, condition] : made->conditions) {
    require(condition.is_used, Status::kInvalidValue, "a condition has no node");
    require(
        std::ranges::none_of(executables_, [&](const auto& entry) { return entry.second->graph->handle == handle; }),
        Status::kNotSupported, "a graph with conditional nodes has only one executable at a time");
  }
  made->graph = in_running_order(*made->graph);
  executables_[next_] = std::move(made);
  return next_++;
}

void Graphs::destroy_executable(Handle handle) {
  executable(handle);
  executables_.erase(handle);
}

void Graphs::update(Handle handle, Handle node, KernelWork work, bool spares_queued) {
  std::shared_ptr<Root>& root = executable(handle);
  require(graphs_.contains(root->graph->handle) && root->kernels.contains(node), Status::kInvalidValue,
          "the node is not a kernel of the executable's graph, or that graph is gone");
  if (spares_queued && root.use_count() > 1) root = std::make_shared<Root>(*root);
  root->kernels[node] = std::move(work);
}

std::vector<void*> Graphs::functions_of(Handle handle) {
  std::vector<void*> functions;
  for (const auto& [node, work] : executable(handle)->kernels) functions.push_back(work.function);
  return functions;
}

Device::Work Graphs::launch(int device, Handle handle, double watchdog_seconds) {
  require(executable(handle)->device == device, Status::kInvalidValue, "the graph is of another device");
  return [this, root = executable(handle), limit = std::chrono::duration<double>(watchdog_seconds)] {
    for (const auto& [number, condition] : root->conditions) values_[number] = condition.initial;
    auto fault =
        run(*root, *root->graph, Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(limit));
    values_.clear();
    return fault;
  };
}

void Graphs::set_condition(Handle condition, uint32_t value) {
  require(values_.contains(condition), Status::kLaunchFailed, "the condition is not one of the running graph");
  values_[condition] = value;
}

std::optional<Error> Graphs::run(const Root& root, const Graph& graph, Deadline deadline) {
  for (const Node& node : graph.nodes) {
    if (!node.body) {
      if (auto fault = root.kernels.at(node.handle).run()) return fault;
      continue;
    }
    const std::optional<uint32_t>& value = values_[node.how.condition];
    if (!value) return Error{Status::kLaunchFailed, "a condition has no default, and was not set"};
    while (*value != 0) {
      if (auto fault = run(root, *node.body, deadline)) return fault;
      if (!node.how.repeats) break;
      if (Deadline::clock::now() > deadline) return Error{Status::kLaunchTimeout, "a graph's loop does not end"};
    }
  }
  return std::nullopt;
}

}  // namespace qd::sim

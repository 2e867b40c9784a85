#include "quadrants/runtime/gpu/graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/runtime/gpu/driver_structs.h"

namespace qd::runtime {
namespace {

using Kind = LaunchNode::Kind;

// A module of its own, because a driver without conditional nodes could not load a kernel that held this.
constexpr const char* kSetCondition =
#include "quadrants/runtime/gpu/set_condition.def"
    ;

// Calls `use` with the vendor's description of a kernel node.
void with_parameters(const Driver& driver, KernelCall& call, const auto& use) {
  std::vector<void*> parameters;
  parameters.reserve(call.parameters.size());
  for (uint64_t& parameter : call.parameters) parameters.push_back(&parameter);
  if (driver.is_cuda()) {
    const CudaKernelNode node{call.function,     call.blocks,      1, 1, call.threads, 1, 1,
                              call.shared_bytes, parameters.data()};
    use(&node);
  } else {
    const HipKernelNode node{{call.threads, 1, 1}, nullptr,           call.function,
                             {call.blocks, 1, 1},  parameters.data(), call.shared_bytes};
    use(&node);
  }
}

}  // namespace

Graph::Graph(GpuResources& gpu, const LoadedCode& code, std::span<const LaunchNode> nodes, const Slots& slots)
    : code_(code) {
  Context& context = *gpu.context;
  void* made = nullptr;
  context.driver.call(&Driver::create_graph, &made, 0);
  graph_ = context.own(made, &Driver::destroy_graph);
  Handles last;
  for (const LaunchNode& node : nodes) add({gpu, slots, graph_.get()}, node, last);
  gpu.pool->with_room([&] { context.driver.call(&Driver::instantiate_graph, &made, graph_.get(), 0); },
                      [&] { return fmt::format("cannot make a graph of the kernel {}", code_.artifact().name); });
  executable_ = context.own(made, &Driver::destroy_executable_graph);
  remember(slots);
}

void Graph::add(const Place& place, const LaunchNode& node, Handles& last) {
  if (node.kind == Kind::Task) return add_kernel(place, {&node}, last);
  if (node.kind == Kind::Repeat || node.kind == Kind::When) return add_conditional(place, node, last);
  Handles ends;
  for (const LaunchNode& child : node.children) {
    Handles branch = last;
    add(place, child, branch);
    if (node.kind != Kind::Fork) {
      last = branch;
    } else if (branch != last) {
      ends.insert(ends.end(), branch.begin(), branch.end());
    }
  }
  if (!ends.empty()) last = ends;
}

void Graph::add_conditional(const Place& place, const LaunchNode& node, Handles& last) {
  Context& context = *place.gpu.context;
  const Driver& driver = context.driver;
  const bool repeats = node.kind == Kind::Repeat;
  // A default is assigned when the whole graph is launched, so it can only start a loop that is entered once.
  const bool starts_by_default = repeats && place.graph == graph_.get();
  CudaConditionalNode parameters{
      .type = kCudaConditionalNode,
      .conditional = {.type = repeats ? kCudaWhile : kCudaIf, .size = 1, .ctx = context.primary()}};
  uint64_t& condition = parameters.conditional.handle;
  driver.call(&Driver::recent_cuda_create_condition, &condition, place.graph, context.primary(), starts_by_default,
              starts_by_default ? kCudaAssignDefault : 0);

  if (!place.gpu.condition_module) {
    void* module = nullptr;
    driver.call(&Driver::load_module, &module, kSetCondition);
    place.gpu.condition_module = context.own(module, &Driver::unload_module);
  }
  condition_module_ = place.gpu.condition_module;
  driver.call(&Driver::find_function, &set_condition_, condition_module_.get(), "set_condition");
  if (!starts_by_default) add_kernel(place, {&node, condition, repeats}, last);

  void* made = nullptr;
  driver.call(&Driver::recent_cuda_add_node, &made, place.graph, last.data(), nullptr, last.size(), &parameters);
  last = {made};
  const Place body{place.gpu, place.slots, parameters.conditional.phGraph_out[0]};
  Handles inside;
  for (const LaunchNode& child : node.children) add(body, child, inside);
  if (repeats) add_kernel(body, {&node, condition}, inside);
}

void Graph::add_kernel(const Place& place, KernelNode node, Handles& last) {
  const Driver& driver = place.gpu.context->driver;
  describe(node, place.slots, node.call);
  with_parameters(driver, node.call, [&](const void* parameters) {
    driver.call(&Driver::add_kernel_node, &node.handle, place.graph, last.data(), last.size(), parameters);
  });
  last = {node.handle};
  kernels_.push_back(std::move(node));
}

void Graph::describe(const KernelNode& node, const Slots& slots, KernelCall& call) const {
  if (node.source->kind == Kind::Task) {
    code_.describe(node.source->entry, slots, call);
    call.blocks = std::max(call.blocks, 1U);
    return;
  }
  call = {.function = set_condition_,
          .parameters = {node.condition, reinterpret_cast<uint64_t>(slots.address_of(node.source->flag)), node.always,
                         slots[abi::GpuSlot::Control] + offsetof(abi::GpuControl, stop)}};
}

void Graph::remember(const Slots& slots) {
  arguments_.assign(slots.arguments.begin(), slots.arguments.end());
  extras_ = slots.extras;
}

bool Graph::launch(GpuResources& gpu, const Slots& slots) {
  const Driver& driver = gpu.context->driver;
  if (!std::ranges::equal(slots.arguments, arguments_) || slots.extras != extras_) {
    // Only CUDA promises that an update leaves alone the launches that are queued.
    if (!driver.is_cuda() && launched_after_ == gpu.stream.waits()) return false;
    arguments_.clear();
    KernelCall call;
    for (KernelNode& node : kernels_) {
      describe(node, slots, call);
      if (call == node.call) continue;
      with_parameters(driver, call, [&](const void* parameters) {
        driver.call(&Driver::update_kernel_node, executable_.get(), node.handle, parameters);
      });
      std::swap(call, node.call);
    }
    remember(slots);
  }
  gpu.pool->with_room([&] { driver.call(&Driver::launch_graph, executable_.get(), gpu.stream.handle()); },
                      [&] { return fmt::format("cannot launch the graph of the kernel {}", code_.artifact().name); });
  launched_after_ = gpu.stream.waits();
  return true;
}

}  // namespace qd::runtime

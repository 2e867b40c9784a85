#include "quadrants/runtime/gpu/tree_launch.h"

#include <fmt/format.h>

#include <algorithm>

namespace qd::runtime {
namespace {

using Kind = LaunchNode::Kind;

uint64_t word_of(const void* address) { return reinterpret_cast<uint64_t>(address); }

}  // namespace

bool has_conditions(const LaunchNode& node) {
  return node.kind == Kind::Repeat || node.kind == Kind::When || std::ranges::any_of(node.children, has_conditions);
}

TreeLauncher::TreeLauncher(GpuResources& gpu, std::shared_ptr<const LoadedCode> loaded)
    : LoadedKernel{std::move(loaded)} {
  const Artifact& artifact = code->artifact();
  if (artifact.frame_bytes != 0) frame_ = gpu.pool->take(artifact.frame_bytes);
  if (code->takes_arguments_in_memory()) arguments_ = gpu.pool->take(artifact.signature.slots * size_t{8});
}

void TreeLauncher::enqueue(GpuResources& gpu, std::span<const uint64_t> arguments, const std::byte* print_buffer,
                           Host& host, const std::atomic<uint32_t>& stop) {
  if (arguments_ && !std::ranges::equal(arguments, uploaded_)) {
    // The driver has read pageable memory by the time that it returns.
    gpu.context->driver.call(&Driver::upload, arguments_.get(), arguments.data(), arguments.size_bytes(),
                             gpu.stream.handle());
    uploaded_.assign(arguments.begin(), arguments.end());
  }
  const Slots slots{arguments,
                    {word_of(gpu.stream.control()), word_of(frame_.get()), word_of(static_cast<LoadedKernel*>(this)),
                     word_of(arguments_.get()), word_of(print_buffer)}};
  const Launch launch{gpu, slots, host, stop};
  const LaunchNode& root = code->artifact().launch;
  if (root.kind == Kind::Sequence && !has_conditions(root)) return run_tasks(launch, root.children);
  if (gpu.context->has_conditional_nodes && root.kind == Kind::Graph) {
    try {
      return replay(launch, root.children);
    } catch (const DriverError& error) {
      // A driver that has the calls may still lack them for this device.
      if (error.status() != kNotSupported || !has_conditions(root)) throw;
      gpu.context->has_conditional_nodes = false;
    }
  }
  steer_from_host(launch, root);
}

void TreeLauncher::steer_from_host(const Launch& launch, const LaunchNode& node) {
  if (node.kind == Kind::When && !holds(launch, node.flag)) return;
  do {
    for (auto next = node.children.begin(); next != node.children.end();) {
      const auto conditional = std::find_if(next, node.children.end(), has_conditions);
      replay(launch, {next, conditional});
      next = conditional;
      if (next != node.children.end()) steer_from_host(launch, *next++);
    }
  } while (node.kind == Kind::Repeat && holds(launch, node.flag));
}

bool TreeLauncher::holds(const Launch& launch, LaunchFlag flag) {
  launch.host.before_waiting();
  launch.gpu.stream.wait_within_launch();
  if (launch.stop != 0) throw Interrupted();
  int32_t value = 0;
  launch.gpu.context->driver.call(&Driver::download, &value, launch.slots.address_of(flag), sizeof(value));
  return value != 0;
}

void TreeLauncher::replay(const Launch& launch, std::span<const LaunchNode> nodes) {
  // One task is launched sooner by itself.
  const bool is_graph = nodes.size() > 1 || (nodes.size() == 1 && nodes[0].kind != Kind::Task);
  if (is_graph) {
    Graph& graph = graphs_.try_emplace(nodes.data(), launch.gpu, *code, nodes, launch.slots).first->second;
    if (graph.launch(launch.gpu, launch.slots)) return;
  }
  run_tasks(launch, nodes);
}

void TreeLauncher::run_tasks(const Launch& launch, std::span<const LaunchNode> nodes) {
  const Driver& driver = launch.gpu.context->driver;
  for (const LaunchNode& node : nodes) {
    run_tasks(launch, node.children);
    if (node.kind != Kind::Task) continue;
    code->describe(node.entry, launch.slots, call_);
    if (call_.blocks == 0) continue;
    size_t bytes = call_.parameters.size() * 8;
    std::array<void*, 5> buffer{reinterpret_cast<void*>(kLaunchBufferPointer), call_.parameters.data(),
                                reinterpret_cast<void*>(kLaunchBufferSize), &bytes,
                                reinterpret_cast<void*>(driver.constants().launch_end)};
    // The driver makes room for the local arrays of as many threads as the device can hold, whatever the grid.
    launch.gpu.pool->with_room(
        [&] {
          driver.call(&Driver::launch, call_.function, call_.blocks, 1, 1, call_.threads, 1, 1, call_.shared_bytes,
                      launch.gpu.stream.handle(), nullptr, buffer.data());
        },
        [&] { return fmt::format("cannot reserve the local memory of the kernel {}", code->artifact().name); });
  }
}

}  // namespace qd::runtime

#include "quadrants/runtime/gpu/loaded_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace qd::runtime {
namespace {

constexpr uint32_t kStaticSharedBytes = 48 << 10;
constexpr uint32_t kMaxBlocksPerMultiprocessor = 32;

uint32_t slot_of(const Artifact& artifact, abi::GpuSlot slot) {
  return artifact.signature.slots + static_cast<uint32_t>(slot);
}

}  // namespace

LoadedCode::LoadedCode(Context& context, MemoryPool& pool, Artifact artifact) : artifact_(std::move(artifact)) {
  if (artifact_.gpu_tasks.empty()) return;
  // HIP does not copy the image, and its debugger and profiler read it for as long as the module is loaded.
  std::vector<uint8_t>& image = artifact_.image.bytes;
  image.push_back(0);  // ends PTX
  void* module = nullptr;
  const auto failure = [&] {
    return fmt::format("cannot load the kernel {}, compiled for {}", artifact_.name, artifact_.target);
  };
  try {
    pool.with_room([&] { context.driver.call(&Driver::load_module, &module, image.data()); }, failure);
  } catch (const DriverError& error) {
    throw DriverError(error.status(), fmt::format("{}: {}", failure(), error.what()));
  }
  module_ = context.own(module, &Driver::unload_module);
  for (const GpuTask& task : artifact_.gpu_tasks) functions_.push_back(find(context, task));
}

LoadedCode::Function LoadedCode::find(const Context& context, const GpuTask& task) const {
  const GpuInfo& device = context.device;
  const Driver& driver = context.driver;
  if (std::cmp_greater(task.shared_bytes, device.shared_bytes_per_block)) {
    throw RuntimeError(fmt::format("the kernel {} needs {} bytes of shared memory for each block, and {} has {}",
                                   artifact_.name, task.shared_bytes, device.name, device.shared_bytes_per_block));
  }
  Function function;
  driver.call(&Driver::find_function, &function.handle, module_.get(), task.name.c_str());
  if (driver.is_cuda() && task.shared_bytes > kStaticSharedBytes) {
    driver.call(&Driver::cuda_set_function_attribute, function.handle, kCudaDynamicSharedBytes,
                static_cast<int>(task.shared_bytes));
  }
  const uint32_t at_once = device.multiprocessors * std::clamp(device.threads_per_multiprocessor / task.block_size, 1U,
                                                               kMaxBlocksPerMultiprocessor);
  function.max_blocks = std::min<uint64_t>(uint64_t{at_once} * task.max_waves, task.max_blocks);
  return function;
}

bool LoadedCode::takes_arguments_in_memory() const {
  return std::ranges::any_of(artifact_.gpu_tasks, [&](const GpuTask& task) {
    return std::ranges::count(task.slots, slot_of(artifact_, abi::GpuSlot::Arguments)) != 0;
  });
}

void LoadedCode::describe(uint64_t number, const Slots& slots, KernelCall& call) const {
  const GpuTask& task = artifact_.gpu_tasks[number];
  call.function = functions_[number].handle;
  call.blocks = functions_[number].max_blocks;
  call.threads = task.block_size;
  call.shared_bytes = task.shared_bytes;
  if (!task.iterations.steps.empty()) {
    const double iterations = task.iterations.evaluate(slots.arguments).as_real();
    call.blocks = static_cast<uint32_t>(std::min<double>(call.blocks, std::ceil(iterations / task.block_size)));
  }
  call.parameters.clear();
  for (const uint32_t slot : task.slots) {
    // A graph cannot leave a task out, and runs one block of it.
    call.parameters.push_back(slot < slots.arguments.size() ? slots.arguments[slot]
                              : slot == slot_of(artifact_, abi::GpuSlot::Blocks)
                                  ? std::max(call.blocks, 1U)
                                  : slots.extras[slot - slots.arguments.size()]);
  }
}

}  // namespace qd::runtime

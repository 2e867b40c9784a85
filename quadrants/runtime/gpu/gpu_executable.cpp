#include "quadrants/runtime/gpu/gpu_executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "quadrants/runtime/gpu/gpu_device.h"
#include "quadrants/runtime/gpu/gpu_timing.h"
#include "quadrants/runtime/gpu/printer.h"
#include "quadrants/runtime/outcome.h"

namespace qd::runtime {
namespace {

using abi::GpuSlot;

constexpr uint32_t kStaticSharedBytes = 48 << 10;
constexpr uint32_t kMaxBlocksPerMultiprocessor = 32;

uint64_t word_of(const void* address) { return reinterpret_cast<uint64_t>(address); }

class GpuExecutable : public Executable {
 public:
  GpuExecutable(Device& device, GpuResources& gpu, Artifact artifact)
      : device_(device),
        gpu_(gpu),
        driver_(gpu.context->driver),
        kernel_(std::make_shared<LoadedKernel>(std::move(artifact))),
        artifact_(kernel_->artifact),
        printer_(driver_, artifact_) {
    for (const Artifact::Result& result : artifact_.results)
      result_bytes_ = std::max<size_t>(result_bytes_, result.frame_offset + 8);
    gpu_.stream.submit(nullptr, [&] { load(); });
  }

  void launch(std::span<uint64_t> arguments, std::span<uint64_t> results, Host& host, bool wait) const override {
    if (artifact_.uses_random) arguments[abi::kRandomKeySlot] = device_.next_random_key();
    wait |= gpu_.waits_for_each_launch || !results.empty() || printer_.prints();
    if (wait) host.before_waiting();
    Printer::Output printed;
    std::exception_ptr failure;
    gpu_.stream.submit(&host, [&] {
      const Buffer print_buffer = printer_.prints() ? printer_.start(*gpu_.pool, gpu_.stream.handle()) : nullptr;
      queue_profiled(*gpu_.context, gpu_.stream.handle(), artifact_.name,
                     [&] { enqueue(arguments, print_buffer.get()); });
      if (!wait) return;
      try {
        gpu_.stream.finish();
        read_results(results);
      } catch (const KernelFailure&) {
        failure = std::current_exception();
      }
      if (print_buffer && !gpu_.context->is_lost) printed = printer_.collect(print_buffer.get());
    });
    // Not under the stream's lock: the host may take one of its own.
    if (!printed.words.empty()) printer_.deliver(printed, host);
    if (failure) std::rethrow_exception(failure);
  }

 private:
  struct Function {
    void* handle = nullptr;
    uint32_t max_blocks = 0;
  };

  uint32_t slot_of(GpuSlot slot) const { return artifact_.signature.slots + static_cast<uint32_t>(slot); }

  Function find(const GpuTask& task) const {
    const GpuInfo& device = gpu_.context->device;
    if (std::cmp_greater(task.shared_bytes, device.shared_bytes_per_block)) {
      throw RuntimeError(fmt::format("the kernel {} needs {} bytes of shared memory for each block, and {} has {}",
                                     artifact_.name, task.shared_bytes, device.name, device.shared_bytes_per_block));
    }
    Function function;
    driver_.call(&Driver::find_function, &function.handle, kernel_->module.get(), task.name.c_str());
    if (driver_.is_cuda() && task.shared_bytes > kStaticSharedBytes) {
      driver_.call(&Driver::cuda_set_function_attribute, function.handle, kCudaDynamicSharedBytes,
                   static_cast<int>(task.shared_bytes));
    }
    const uint32_t at_once = device.multiprocessors * std::clamp(device.threads_per_multiprocessor / task.block_size,
                                                                 1U, kMaxBlocksPerMultiprocessor);
    function.max_blocks = std::min<uint64_t>(uint64_t{at_once} * task.max_waves, task.max_blocks);
    return function;
  }

  void load() {
    if (artifact_.gpu_tasks.empty()) return;
    // HIP does not copy the image, and its debugger and profiler read it for as long as the module is loaded.
    std::vector<uint8_t>& image = kernel_->artifact.image.bytes;
    image.push_back(0);  // ends PTX
    void* module = nullptr;
    const auto failure = [&] {
      return fmt::format("cannot load the kernel {}, compiled for {}", artifact_.name, artifact_.target);
    };
    try {
      gpu_.pool->with_room([&] { driver_.call(&Driver::load_module, &module, image.data()); }, failure);
    } catch (const DriverError& error) {
      throw DriverError(error.status(), fmt::format("{}: {}", failure(), error.what()));
    }
    kernel_->module = gpu_.context->own(module, &Driver::unload_module);
    bool has_many_arguments = false;
    for (const GpuTask& task : artifact_.gpu_tasks) {
      functions_.push_back(find(task));
      has_many_arguments |= std::ranges::count(task.slots, slot_of(GpuSlot::Arguments)) != 0;
    }
    // Launches run one after another, so they can all use the same memory.
    if (artifact_.frame_bytes != 0) kernel_->frame = gpu_.pool->take(artifact_.frame_bytes);
    if (has_many_arguments) kernel_->arguments = gpu_.pool->take(artifact_.signature.slots * size_t{8});
  }

  void upload_if_changed(std::span<const uint64_t> arguments) const {
    if (std::ranges::equal(arguments, uploaded_)) return;
    // The driver has read pageable memory by the time that it returns.
    driver_.call(&Driver::upload, kernel_->arguments.get(), arguments.data(), arguments.size_bytes(),
                 gpu_.stream.handle());
    uploaded_.assign(arguments.begin(), arguments.end());
  }

  void enqueue(std::span<const uint64_t> arguments, const std::byte* print_buffer) const {
    gpu_.stream.note_launch(kernel_);
    if (kernel_->arguments) upload_if_changed(arguments);
    std::array<uint64_t, abi::kGpuSlots> extras{word_of(gpu_.stream.control()), word_of(kernel_->frame.get()),
                                                word_of(kernel_.get()), word_of(kernel_->arguments.get()),
                                                word_of(print_buffer)};
    run(artifact_.launch, arguments, extras);
  }

  void run(const LaunchNode& node, std::span<const uint64_t> arguments, std::span<uint64_t> extras) const {
    for (const LaunchNode& child : node.children) run(child, arguments, extras);
    if (node.kind != LaunchNode::Kind::Task) return;
    const GpuTask& task = artifact_.gpu_tasks[node.entry];
    uint32_t blocks = functions_[node.entry].max_blocks;
    if (!task.iterations.steps.empty()) {
      blocks = static_cast<uint32_t>(
          std::min<double>(blocks, std::ceil(task.iterations.evaluate(arguments).as_real() / task.block_size)));
    }
    if (blocks == 0) return;
    extras[static_cast<size_t>(GpuSlot::Blocks)] = blocks;

    std::array<uint64_t, abi::kMaxParameterBytes / 8> parameters;
    size_t count = 0;
    for (const uint32_t slot : task.slots)
      parameters[count++] = slot < arguments.size() ? arguments[slot] : extras[slot - arguments.size()];
    size_t bytes = count * 8;
    std::array<void*, 5> buffer{reinterpret_cast<void*>(kLaunchBufferPointer), parameters.data(),
                                reinterpret_cast<void*>(kLaunchBufferSize), &bytes,
                                reinterpret_cast<void*>(driver_.constants().launch_end)};
    // The driver makes room for the local arrays of as many threads as the device can hold, whatever the grid.
    gpu_.pool->with_room(
        [&] {
          driver_.call(&Driver::launch, functions_[node.entry].handle, blocks, 1, 1, task.block_size, 1, 1,
                       task.shared_bytes, gpu_.stream.handle(), nullptr, buffer.data());
        },
        [&] { return fmt::format("cannot reserve the local memory of the kernel {}", artifact_.name); });
  }

  void read_results(std::span<uint64_t> results) const {
    if (results.empty()) return;
    std::vector<std::byte> frame(result_bytes_);
    driver_.call(&Driver::download, frame.data(), kernel_->frame.get(), frame.size());
    copy_results(artifact_, frame.data(), results);
  }

  Device& device_;
  GpuResources& gpu_;
  const Driver& driver_;
  std::shared_ptr<LoadedKernel> kernel_;
  const Artifact& artifact_;
  const Printer printer_;
  std::vector<Function> functions_;
  size_t result_bytes_ = 0;
  mutable std::vector<uint64_t> uploaded_;  // under the stream's lock
};

}  // namespace

std::unique_ptr<Executable> load_on_gpu(Device& device, GpuResources& gpu, Artifact artifact) {
  const GpuTarget& own = gpu.context->device.target;
  const GpuTarget* target = gpu_target_named(artifact.target);
  if (!target || !gpu_runs(own, *target)) {
    throw RuntimeError(
        fmt::format("'{}' is compiled for {}, and this device is a {}", artifact.name, artifact.target, own.name));
  }
  return std::make_unique<GpuExecutable>(device, gpu, std::move(artifact));
}

}  // namespace qd::runtime

#include "quadrants/runtime/gpu/gpu_executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "quadrants/runtime/gpu/gpu_device.h"
#include "quadrants/runtime/gpu/gpu_timing.h"
#include "quadrants/runtime/gpu/printer.h"
#include "quadrants/runtime/gpu/tree_launch.h"
#include "quadrants/runtime/outcome.h"

namespace qd::runtime {
namespace {

// While it lives, the host can interrupt.
class Watch {
 public:
  explicit Watch(Host* host) : host_(host) {
    if (host_) host_->watch(&stop);
  }
  Watch(const Watch&) = delete;
  ~Watch() {
    if (host_) host_->watch(nullptr);
  }

  std::atomic<uint32_t> stop = 0;

 private:
  Host* host_;
};

class GpuExecutable : public Executable {
 public:
  GpuExecutable(Device& device, std::shared_ptr<const LoadedCode> code)
      : device_(device),
        gpu_(resources_of(device)),
        code_(std::move(code)),
        artifact_(code_->artifact()),
        printer_(gpu_.context->driver, artifact_),
        has_conditions_(has_conditions(artifact_.launch)) {
    for (const Artifact::Result& result : artifact_.results)
      result_bytes_ = std::max<size_t>(result_bytes_, result.frame_offset + 8);
  }

  void launch(std::span<uint64_t> arguments, std::span<uint64_t> results, Host& host, bool wait) const override {
    GpuResources& gpu = host.stream ? resources_of(*host.stream) : gpu_;
    if (artifact_.uses_random) arguments[abi::kRandomKeySlot] = device_.next_random_key();
    wait |= gpu.waits_for_each_launch || !results.empty() || printer_.prints();
    const Watch watch(has_conditions_ && !gpu.context->has_conditional_nodes ? &host : nullptr);
    if (wait) host.before_waiting();
    Printer::Output printed;
    std::exception_ptr failure;
    gpu.stream.submit(&host, [&] {
      const std::shared_ptr<TreeLauncher>& launcher = launcher_on(gpu);
      const Buffer print_buffer = printer_.prints() ? printer_.start(*gpu.pool, gpu.stream.handle()) : nullptr;
      gpu.stream.note_launch(launcher);
      try {
        queue_profiled(*gpu.context, gpu.stream.handle(), artifact_.name,
                       [&] { launcher->enqueue(gpu, arguments, print_buffer.get(), host, watch.stop); });
        if (!wait) return;
        gpu.stream.finish();
        read_results(launcher->frame(), results);
      } catch (const KernelFailure&) {
        failure = std::current_exception();
      } catch (const Interrupted&) {
        failure = std::current_exception();
      }
      if (print_buffer && !gpu.context->is_lost) printed = printer_.collect(print_buffer.get());
    });
    // Not under the stream's lock: the host may take one of its own.
    if (!printed.words.empty()) printer_.deliver(printed, host);
    if (failure) std::rethrow_exception(failure);
    if (watch.stop != 0) throw Interrupted();
  }

 private:
  const std::shared_ptr<TreeLauncher>& launcher_on(GpuResources& gpu) const {
    std::shared_ptr<TreeLauncher>* launcher = &launcher_;
    if (&gpu != &gpu_) {
      const std::scoped_lock lock(mutex_);
      std::erase_if(on_streams_, [](const auto& entry) { return entry.first.expired(); });
      launcher = &on_streams_[gpu.stream.identity()];
    }
    if (!*launcher) *launcher = std::make_shared<TreeLauncher>(gpu, code_);
    return *launcher;
  }

  void read_results(const std::byte* on_device, std::span<uint64_t> results) const {
    if (results.empty()) return;
    std::vector<std::byte> frame(result_bytes_);
    gpu_.context->driver.call(&Driver::download, frame.data(), on_device, frame.size());
    copy_results(artifact_, frame.data(), results);
  }

  Device& device_;
  GpuResources& gpu_;
  std::shared_ptr<const LoadedCode> code_;
  const Artifact& artifact_;
  const Printer printer_;
  const bool has_conditions_;
  size_t result_bytes_ = 0;
  // Each launcher is under the lock of its stream.
  mutable std::shared_ptr<TreeLauncher> launcher_;
  mutable std::mutex mutex_;
  mutable std::map<std::weak_ptr<void>, std::shared_ptr<TreeLauncher>, std::owner_less<>> on_streams_;
};

}  // namespace

std::unique_ptr<Executable> load_on_gpu(Device& device, GpuResources& loader, Artifact artifact) {
  const GpuTarget& own = loader.context->device.target;
  const GpuTarget* target = gpu_target_named(artifact.target);
  if (!target || !gpu_runs(own, *target)) {
    throw RuntimeError(
        fmt::format("'{}' is compiled for {}, and this device is a {}", artifact.name, artifact.target, own.name));
  }
  std::shared_ptr<const LoadedCode> code;
  loader.stream.submit(
      nullptr, [&] { code = std::make_shared<LoadedCode>(*loader.context, *loader.pool, std::move(artifact)); });
  return std::make_unique<GpuExecutable>(device, std::move(code));
}

}  // namespace qd::runtime

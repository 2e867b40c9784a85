#include "quadrants/api/runtime.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/runtime/cpu/cpu_device.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/gpu/gpu_device.h"

namespace qd {
namespace {

const CpuLevel& choose_level(const std::string& name) {
  if (name.empty()) return runtime::best_host_level();
  const CpuLevel* level = cpu_level_named(name);
  if (!level) throw RuntimeError(fmt::format("the CPU target must be avx512, avx2 or sse, not '{}'", name));
  if (!runtime::host_supports(*level)) throw RuntimeError(fmt::format("this processor lacks {}", name));
  return *level;
}

}  // namespace

Runtime::Runtime(Options options) : compile_(std::move(options.compile)) {
  if (std::ranges::count(std::array{0, 1, 4, 8, 16, 32}, compile_.lanes) == 0) {
    throw RuntimeError(fmt::format("the number of lanes must be 1, 4, 8, 16 or 32, not {}", compile_.lanes));
  }
  compile_.in_order = options.threads == 1;
  if (options.gpu) {
    gpu_ = {options.gpu->target.vendor, options.gpu->index};
    if (compile_.target.empty()) compile_.target = options.gpu->target.name;
    device_ = runtime::make_gpu_device(*options.gpu,
                                       {options.random_seed, compile_.gpu_traps, options.waits_for_each_launch});
  } else {
    compile_.target = choose_level(compile_.target).name;
    device_ = runtime::make_cpu_device(options.threads, options.random_seed);
  }
}

runtime::Device& Runtime::device_of(runtime::GpuId gpu) {
  if (gpu == gpu_) return *device_;
  const std::scoped_lock lock(opening_);
  std::unique_ptr<runtime::Device>& device = other_gpus_[gpu];
  if (!device) device = runtime::make_gpu_device(runtime::find_gpu(gpu.vendor, gpu.index), {});
  return *device;
}

}  // namespace qd

#include <fmt/format.h>

#include <climits>
#include <cstdlib>

#include "quadrants/embed/state.h"
#include "quadrants/errors.h"
#include "quadrants/runtime/errors.h"

namespace quadrants {
namespace detail {

void SinkHost::log(LogKind kind, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (sink_) return sink_(kind, text);
  if (kind == LogKind::Warning) return fmt::print(stderr, "[Quadrants] warning: {}\n", text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void SinkHost::warn(std::string_view message, const qd::Location& where) {
  log(LogKind::Warning, fmt::format("{}:{}: {}", where.file, where.line, message));
}

qd::CompileOptions default_compile_options() {
  qd::CompileOptions options;
  if (const char* folder = std::getenv("QD_GPU_DUMP_DIR")) options.gpu_dump_folder = folder;
  return options;
}

DeviceState::DeviceState(DeviceOptions given) : options(std::move(given)), host(options.log), name("CPU") {
  if (options.threads < 0) throw ArgumentError(fmt::format("a device cannot have {} threads", options.threads));
  runtime_options.threads = options.threads == 0 ? INT_MAX : options.threads;
  runtime_options.random_seed = options.random_seed;
  runtime_options.compile = default_compile_options();
  try {
    if (options.arch == Arch::Cpu) {
      runtime_options.compile.target = options.cpu_target;
    } else {
      const qd::GpuVendor vendor = options.arch == Arch::Cuda ? qd::GpuVendor::Nvidia : qd::GpuVendor::Amd;
      name = runtime_options.gpu.emplace(qd::runtime::find_gpu(vendor, options.index)).name;
    }
    runtime = std::make_shared<qd::Runtime>(runtime_options);
    if (options.current_stream) runtime->device().follow(*this, &host);
  } catch (const qd::RuntimeError& error) {
    throw DeviceError(error.what());
  }
}

}  // namespace detail

Device::Device(DeviceOptions options) : state_(std::make_shared<detail::DeviceState>(std::move(options))) {}

Arch Device::arch() const { return state_->options.arch; }
const std::string& Device::name() const { return state_->name; }
const std::string& Device::target() const { return state_->runtime->compile_options().target; }

void Device::synchronize() const {
  detail::in_public([&] { state_->runtime->device().synchronize(); });
}

}  // namespace quadrants

#include "quadrants/runtime/gpu/gpu_device.h"

#include "quadrants/runtime/gpu/cublaslt.h"
#include "quadrants/runtime/gpu/gpu_executable.h"

namespace qd::runtime {
namespace {

class GpuDevice : public Device {
 public:
  GpuDevice(const std::shared_ptr<Context>& context, const GpuDeviceOptions& options)
      : Device(options.random_seed, false),
        driver_(context->driver),
        gpu_{context, std::make_shared<MemoryPool>(context), Stream(context, options.traps, options.stream),
             options.waits_for_each_launch} {}
  ~GpuDevice() override { gpu_.pool->close(); }

  Buffer allocate(size_t bytes, Contents contents) override {
    Buffer buffer;
    gpu_.stream.submit(nullptr, [&] { buffer = gpu_.pool->take(bytes); });
    if (contents == Contents::Zeros) clear(buffer.get(), bytes);
    return buffer;
  }

  void clear(std::byte* data, size_t bytes) override {
    gpu_.stream.submit(nullptr, [&] { driver_.call(&Driver::set_bytes, data, 0, bytes, gpu_.stream.handle()); });
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes, Direction direction) override {
    gpu_.stream.submit(nullptr, [&] {
      if (direction == Direction::Within) return driver_.call(&Driver::copy, to, from, bytes, gpu_.stream.handle());
      gpu_.stream.finish();
      if (direction == Direction::ToHost) return driver_.call(&Driver::download, to, from, bytes);
      driver_.call(&Driver::upload, to, from, bytes, gpu_.stream.handle());
      // If the host's memory is pinned, the driver has not read it yet.
      gpu_.stream.finish();
    });
  }

  void follow(const Peer& peer, Host* host) override { gpu_.stream.follow(peer, host); }

  void hand_over(void* stream) override {
    gpu_.stream.submit(nullptr, [&] { gpu_.stream.hand_over(stream); });
  }

  void synchronize() override {
    gpu_.stream.submit(nullptr, [&] { gpu_.stream.finish(); });
  }

  bool is_lost() const override { return gpu_.context->is_lost; }

  std::unique_ptr<Executable> load(Artifact artifact) override { return load_on_gpu(*this, gpu_, std::move(artifact)); }

  bool multiply(const Gemm& gemm, Host& host) override { return cublaslt_.multiply(gemm, host); }

 private:
  const Driver& driver_;
  GpuResources gpu_;
  CublasLt cublaslt_{gpu_};
};

}  // namespace

std::shared_ptr<void> make_driver_stream(GpuInfo device) {
  const auto context = std::make_shared<Context>(std::move(device));
  context->driver.refuse_if_inherited();
  const Context::Scope scope(*context);
  void* stream = nullptr;
  context->driver.call(&Driver::create_stream, &stream, kNonBlockingStream);
  return context->own(stream, &Driver::destroy_stream);
}

bool gpu_runs(const GpuTarget& own, const GpuTarget& target) {
  return target.vendor == own.vendor &&
         (own.vendor == GpuVendor::Nvidia ? target.capability <= own.capability : target.name == own.name);
}

std::unique_ptr<Device> make_gpu_device(GpuInfo device, const GpuDeviceOptions& options) {
  return std::make_unique<GpuDevice>(std::make_shared<Context>(std::move(device)), options);
}

}  // namespace qd::runtime

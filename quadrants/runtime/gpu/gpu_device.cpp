#include "quadrants/runtime/gpu/gpu_device.h"

#include <ranges>
#include <utility>

#include "quadrants/runtime/gpu/cublaslt.h"
#include "quadrants/runtime/gpu/gpu_executable.h"

namespace qd::runtime {
namespace {

// A device on the driver's default stream, or one of its own streams, which must not outlive it.
class GpuDevice : public Device {
 public:
  GpuDevice(const std::shared_ptr<Context>& context, const GpuDeviceOptions& options, GpuDevice* root = nullptr,
            std::shared_ptr<void> handle = nullptr, Ordering ordering = Ordering::Free)
      : Device(options.random_seed, false),
        driver_(context->driver),
        options_(options),
        root_(root ? *root : *this),
        ordering_(ordering),
        gpu_{context, std::make_shared<MemoryPool>(context),
             Stream(context, options.traps, std::move(handle),
                    ordering == Ordering::Free ? nullptr : &root_.gpu_.stream),
             options.waits_for_each_launch} {}

  ~GpuDevice() override {
    if (ordering_ == Ordering::WithDevice && !driver_.is_inherited() && !is_lost()) leave_failure_to_root();
    gpu_.pool->close();
  }

  GpuResources& resources() { return gpu_; }

  Buffer allocate(size_t bytes, Contents contents) override {
    Buffer buffer;
    gpu_.stream.submit(nullptr, [&] { buffer = gpu_.pool->take(bytes); });
    // Any work on the default stream keeps a block's next user, on whichever stream, behind its last.
    if (contents == Contents::Zeros || has_streams_) clear(buffer.get(), contents == Contents::Zeros ? bytes : 1);
    return buffer;
  }

  void clear(std::byte* data, size_t bytes) override {
    gpu_.stream.submit(nullptr, [&] { driver_.call(&Driver::set_bytes, data, 0, bytes, gpu_.stream.handle()); });
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes, Direction direction) override {
    if (direction != Direction::Within) finish_streams();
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

  std::shared_ptr<Device> make_stream(Ordering ordering) override {
    std::shared_ptr<void> handle;
    driver_.refuse_if_inherited();
    if (is_lost()) throw gpu_.context->loss();
    {
      const Context::Scope scope(*gpu_.context);
      void* made = nullptr;
      driver_.call(&Driver::create_stream, &made, ordering == Ordering::Free ? kNonBlockingStream : kBlockingStream);
      handle = gpu_.context->own(made, &Driver::destroy_stream);
    }
    auto stream = std::make_shared<GpuDevice>(gpu_.context, options_, &root_, std::move(handle), ordering);
    if (ordering == Ordering::Free) return stream;
    const std::scoped_lock lock(root_.mutex_);
    std::erase_if(root_.streams_, std::mem_fn(&std::weak_ptr<Device>::expired));
    root_.streams_.push_back(stream);
    root_.has_streams_ = true;
    return stream;
  }

  void* driver_stream() const override { return gpu_.stream.handle(); }

  Event make_event() override {
    Event event;
    gpu_.stream.submit(nullptr, [&] { event = gpu_.context->make_event(); });
    return event;
  }

  void record(const Event& event) override {
    gpu_.stream.submit(nullptr, [&] { driver_.call(&Driver::record_event, event.get(), gpu_.stream.handle()); });
  }

  void wait_for(const Event& event) override {
    gpu_.stream.submit(nullptr, [&] { driver_.call(&Driver::wait_for_event, gpu_.stream.handle(), event.get(), 0); });
  }

  void synchronize_with(const Event& event) override {
    gpu_.stream.submit(nullptr, [&] { driver_.call(&Driver::finish_event, event.get()); });
    // This throws a failure that has arrived meanwhile.
    gpu_.stream.submit(nullptr, [] {});
  }

  void synchronize() override {
    finish_streams();
    gpu_.stream.submit(nullptr, [&] { gpu_.stream.finish(); });
  }

  bool is_lost() const override { return gpu_.context->is_lost; }

  std::unique_ptr<Executable> load(Artifact artifact) override { return load_on_gpu(root_, gpu_, std::move(artifact)); }

  bool multiply(const Gemm& gemm, Host& host) override { return cublaslt_.multiply(gemm, host); }

 private:
  void finish_streams() {
    if (!has_streams_) return;
    driver_.refuse_if_inherited();
    std::unique_lock lock(mutex_);
    if (left_failure_) std::rethrow_exception(std::exchange(left_failure_, nullptr));
    const std::vector<std::weak_ptr<Device>> streams = streams_;
    lock.unlock();
    for (const std::weak_ptr<Device>& each : std::views::reverse(streams)) {
      if (const std::shared_ptr<Device> stream = each.lock()) stream->synchronize();
    }
  }

  void leave_failure_to_root() noexcept {
    try {
      gpu_.stream.submit(nullptr, [&] { gpu_.stream.finish(); });
    } catch (...) {
      const std::scoped_lock lock(root_.mutex_);
      if (!root_.left_failure_) root_.left_failure_ = std::current_exception();
    }
  }

  const Driver& driver_;
  const GpuDeviceOptions options_;
  GpuDevice& root_;
  const Ordering ordering_;
  GpuResources gpu_;
  CublasLt cublaslt_{gpu_};
  // Of the streams that are ordered with this device.
  std::mutex mutex_;
  std::atomic<bool> has_streams_ = false;
  std::vector<std::weak_ptr<Device>> streams_;
  std::exception_ptr left_failure_;  // by one that has ended
};

}  // namespace

GpuResources& resources_of(Device& device) { return static_cast<GpuDevice&>(device).resources(); }

bool gpu_runs(const GpuTarget& own, const GpuTarget& target) {
  return target.vendor == own.vendor &&
         (own.vendor == GpuVendor::Nvidia ? target.capability <= own.capability : target.name == own.name);
}

std::unique_ptr<Device> make_gpu_device(GpuInfo device, const GpuDeviceOptions& options) {
  return std::make_unique<GpuDevice>(std::make_shared<Context>(std::move(device)), options);
}

}  // namespace qd::runtime

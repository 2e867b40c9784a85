#include "quadrants/stream.h"

#include <condition_variable>
#include <thread>
#include <utility>

#include "quadrants/embed/state.h"
#include "quadrants/errors.h"
#include "quadrants/runtime/gpu/gpu_device.h"
#include "quadrants/runtime/threads.h"

namespace quadrants {
namespace detail {

// On a GPU it has a runtime of its own, since each launch needs a frame and a failure record that no other is using.
class StreamState {
 public:
  explicit StreamState(std::shared_ptr<DeviceState> device) : device_(std::move(device)) {
    if (qd::Runtime::Options options = device_->runtime_options; options.gpu) {
      options.gpu_stream = handle_ = qd::runtime::make_driver_stream(*options.gpu);
      options.random_seed = device_->runtime->device().next_random_key() + 1;
      own_runtime_ = std::make_shared<qd::Runtime>(std::move(options));
    }
    worker_ = std::thread([this] { serve(); });
  }
  StreamState(const StreamState&) = delete;

  ~StreamState() {
    change([&] { is_closing_ = true; });
    worker_.join();
    try {
      if (failure_) std::rethrow_exception(failure_);
    } catch (const std::exception& error) {
      device_->host.log(LogKind::Warning, std::string("a stream ended after a failure: ") + error.what());
    } catch (...) {  // NOLINT(bugprone-empty-catch): only the log itself can have thrown that.
    }
  }

  void enqueue(const std::shared_ptr<const KernelState>& kernel, std::span<const Argument> arguments) {
    if (kernel->device != device_) {
      throw ArgumentError("the kernel " + kernel->name + " and this stream belong to different devices");
    }
    const qd::Signature& signature = kernel->launchable->signature();
    Job job{kernel, std::vector<uint64_t>(signature.slots), std::vector<qd::ArrayView>(signature.arrays.size())};
    kernel->check_count(arguments);
    kernel->bind_arrays(arguments, job.arrays);
    kernel->bind_values(arguments, job.slots);
    kernel->launchable->layouts_of(job.arrays, false);  // refuses what the launch would
    for (const Argument& argument : arguments) {
      if (const AnyBuffer* buffer = Access::buffer(argument)) job.buffers.push_back(*buffer);
    }
    if (handle_) device_->runtime->device().hand_over(handle_.get());
    change([&] {
      waiting_.push_back(std::move(job));
      ++submitted_;
    });
  }

  void synchronize() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&, so_far = submitted_] { return finished_ >= so_far; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  struct Job {
    std::shared_ptr<const KernelState> kernel;
    std::vector<uint64_t> slots;
    std::vector<qd::ArrayView> arrays;
    std::vector<AnyBuffer> buffers;
  };

  void change(const std::function<void()>& apply) {
    const std::scoped_lock lock(mutex_);
    apply();
    changed_.notify_all();
  }

  qd::Launchable& launchable_for(const std::shared_ptr<const KernelState>& kernel) {
    if (!own_runtime_) return *kernel->launchable;
    if (const auto known = own_kernels_.find(kernel); known != own_kernels_.end()) return *known->second;
    std::erase_if(own_kernels_, [](const auto& entry) { return entry.first.expired(); });
    return *own_kernels_.emplace(kernel, kernel->instantiate(own_runtime_)).first->second;
  }

  // Returns once nothing uses the jobs' buffers, which the device would otherwise hand out again.
  std::exception_ptr run(std::vector<Job>& jobs) {
    std::exception_ptr failure;
    try {
      for (Job& job : jobs) {
        qd::Launchable& launchable = launchable_for(job.kernel);
        std::vector<uint64_t> results(launchable.signature().results.size());
        launchable.launch(job.slots, job.arrays, results, device_->host);
      }
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      if (own_runtime_) own_runtime_->device().synchronize();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
    return failure;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_closing_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      std::vector<Job> jobs = std::exchange(waiting_, {});
      const uint64_t last = submitted_;
      const bool drops = failure_ != nullptr;
      lock.unlock();
      std::exception_ptr failure = drops ? nullptr : qd::runtime::with_enough_stack([&] { return run(jobs); });
      jobs.clear();
      lock.lock();
      if (failure) failure_ = std::move(failure);
      finished_ = last;
      changed_.notify_all();
    }
  }

  std::shared_ptr<DeviceState> device_;
  std::shared_ptr<void> handle_;
  std::shared_ptr<qd::Runtime> own_runtime_;
  // Only the worker uses this.
  std::map<std::weak_ptr<const KernelState>, std::shared_ptr<qd::Launchable>, std::owner_less<>> own_kernels_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Job> waiting_;
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  std::exception_ptr failure_;
  bool is_closing_ = false;
  std::thread worker_;
};

}  // namespace detail

Stream::Stream(const Device& device)
    : state_(detail::in_public([&] { return std::make_unique<detail::StreamState>(detail::Access::state(device)); })) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

void Stream::enqueue(const Kernel& kernel, std::span<const Argument> arguments) const {
  detail::in_public([&] { state_->enqueue(detail::Access::state(kernel), arguments); });
}

void Stream::synchronize() const {
  detail::in_public([&] { state_->synchronize(); });
}

}  // namespace quadrants

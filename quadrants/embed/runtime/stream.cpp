#include "quadrants/stream.h"

#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

#include "quadrants/embed/state.h"
#include "quadrants/errors.h"
#include "quadrants/runtime/threads.h"

namespace quadrants {
namespace detail {

class StreamState : qd::runtime::Host {
 public:
  explicit StreamState(std::shared_ptr<DeviceState> device)
      : device_(std::move(device)), on_gpu_(device_->runtime->device().make_stream(qd::runtime::Ordering::Free)) {
    stream = on_gpu_.get();
    worker_ = std::thread([this] { serve(); });
  }
  StreamState(const StreamState&) = delete;

  ~StreamState() override {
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
    if (on_gpu_) device_->runtime->device().hand_over(on_gpu_->driver_stream());
    add(std::move(job));
  }

  std::shared_future<void> record() {
    Job job{.reached = std::make_unique<std::promise<void>>()};
    std::shared_future<void> event = job.reached->get_future();
    add(std::move(job));
    return event;
  }

  void wait_for(std::shared_future<void> event) { add({.awaited = std::move(event)}); }

  void synchronize() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&, so_far = submitted_] { return finished_ >= so_far; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  // A launch, or one of the last two.
  struct Job {
    std::shared_ptr<const KernelState> kernel;
    std::vector<uint64_t> slots;
    std::vector<qd::ArrayView> arrays;
    std::vector<AnyBuffer> buffers;
    std::shared_future<void> awaited;
    std::unique_ptr<std::promise<void>> reached;
  };

  void print(std::string_view text) override { device_->host.print(text); }
  void warn(std::string_view message, const qd::Location& where) override { device_->host.warn(message, where); }

  void add(Job job) {
    change([&] {
      waiting_.push_back(std::move(job));
      ++submitted_;
    });
  }

  void change(const std::function<void()>& apply) {
    const std::scoped_lock lock(mutex_);
    apply();
    changed_.notify_all();
  }

  // Returns once nothing uses the jobs' buffers, which the device would otherwise hand out again.
  std::exception_ptr run(std::vector<Job>& jobs) {
    std::exception_ptr failure;
    try {
      for (Job& job : jobs) {
        if (job.awaited.valid()) job.awaited.get();
        if (!job.kernel) continue;
        qd::Launchable& launchable = *job.kernel->launchable;
        std::vector<uint64_t> results(launchable.signature().results.size());
        launchable.launch(job.slots, job.arrays, results, *this);
      }
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      if (on_gpu_) on_gpu_->synchronize();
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
      // An event ends a batch, since what follows it may wait for a stream that waits for it.
      std::vector<Job> jobs;
      for (; !waiting_.empty() && (jobs.empty() || !jobs.back().reached); waiting_.pop_front())
        jobs.push_back(std::move(waiting_.front()));
      std::exception_ptr failure = failure_;
      const bool drops = failure != nullptr;
      lock.unlock();
      if (!drops) failure = qd::runtime::with_enough_stack([&] { return run(jobs); });
      if (const auto& reached = jobs.back().reached) failure ? reached->set_exception(failure) : reached->set_value();
      const size_t count = jobs.size();
      jobs.clear();
      lock.lock();
      if (failure && !drops) failure_ = std::move(failure);
      finished_ += count;
      changed_.notify_all();
    }
  }

  std::shared_ptr<DeviceState> device_;
  std::shared_ptr<qd::runtime::Device> on_gpu_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> waiting_;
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

Event Stream::record() const { return Event(state_->record()); }

void Stream::wait_for(const Event& event) const { state_->wait_for(event.reached_); }

void Event::synchronize() const {
  detail::in_public([&] { reached_.get(); });
}

void Stream::synchronize() const {
  detail::in_public([&] { state_->synchronize(); });
}

}  // namespace quadrants

#include "quadrants/runtime/gpu/stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "quadrants/runtime/outcome.h"

namespace qd::runtime {
namespace {

constexpr size_t kMaxNamedKernels = 8;
// Past this, a launch waits, so that kernels which have been dropped are unloaded.
constexpr size_t kMaxQueuedKernels = 4096;

// Unlike a thread's id, this is never used again.
uint64_t thread_number() {
  static std::atomic<uint64_t> count = 0;
  thread_local const uint64_t number = ++count;
  return number;
}

}  // namespace

Stream::Stream(std::shared_ptr<Context> context, bool traps, std::shared_ptr<void> handle, const Stream* parent)
    : context_(std::move(context)),
      driver_(context_->driver),
      traps_(traps),
      handle_(std::move(handle)),
      peers_(context_, parent ? &parent->peers_ : nullptr) {
  try {
    allocate();
  } catch (const DriverError& error) {
    if (!has_faulted()) throw;
    context_->lose("after an earlier fault or trap");
    throw DeviceError(fmt::format("{}: {}", context_->loss().what(), error.what()));
  }
}

void Stream::allocate() {
  const Context::Scope scope(*context_);
  void* address = nullptr;
  driver_.call(&Driver::allocate_pinned, &address, sizeof(abi::FailureRecord), driver_.constants().pinned_flags);
  pinned_ = context_->own(address, &Driver::free_pinned);
  record_ = new (address) abi::FailureRecord{};
  driver_.call(&Driver::map_pinned, &address, pinned_.get(), 0);
  clear_control_.record = static_cast<abi::FailureRecord*>(address);
  driver_.call(&Driver::allocate, &address, sizeof(abi::GpuControl));
  control_ = context_->own(address, &Driver::free);
}

Stream::~Stream() {
  context_->clean_up([&] {
    const Context::Scope scope(*context_);
    wait();
  });
}

void Stream::prepare() {
  context_->throw_deferred();
  if (!missed_.empty()) {
    if (const auto own = missed_.extract(thread_number())) throw KernelFailure(own.mapped());
  }
  if (has_failed() || std::max(queued_.size(), launchers_.size()) >= kMaxQueuedKernels) finish();
  if (!needs_clearing_) return;
  driver_.call(&Driver::upload, control_.get(), &clear_control_, sizeof(clear_control_), handle());
  needs_clearing_ = false;
}

void Stream::note_launch(std::shared_ptr<LoadedKernel> kernel) {
  if (!std::exchange(kernel->is_queued, true)) queued_.push_back(std::move(kernel));
  const uint64_t thread = thread_number();
  const auto known = std::ranges::find(launchers_, thread, &Launcher::thread);
  (known == launchers_.end() ? launchers_.emplace_back(thread) : *known).kernels = queued_.size();
}

void Stream::wait() {
  is_waiting_ = true;
  driver_.call(&Driver::synchronize, handle());
  is_waiting_ = false;
  ++waits_;
}

void Stream::wait_within_launch() {
  wait();
  if (has_failed()) throw_failure();
}

void Stream::finish() {
  wait_within_launch();
  forget_launches();
}

void Stream::forget_launches() {
  for (const auto& kernel : queued_) kernel->is_queued = false;
  queued_.clear();
  launchers_.clear();
}

std::string Stream::queued_kernels() const {
  if (queued_.empty()) return "work from outside Quadrants, or a copy";
  if (queued_.size() == 1) return fmt::format("the kernel {}", queued_[0]->code->artifact().name);
  std::string names = "one of the kernels";
  for (const auto& kernel : std::span(queued_).first(std::min(queued_.size(), kMaxNamedKernels))) {
    names += fmt::format(" {},", kernel->code->artifact().name);
  }
  if (queued_.size() > kMaxNamedKernels) names += fmt::format(" and {} more,", queued_.size() - kMaxNamedKernels);
  return names + " which debug=True would tell apart";
}

void Stream::throw_failure() {
  const auto kernel = std::ranges::find(queued_, record_->module,
                                        [](const auto& each) { return reinterpret_cast<uint64_t>(each.get()); });
  const std::shared_ptr<LoadedKernel> failed = kernel == queued_.end() ? nullptr : *kernel;
  const auto kernels_ahead = static_cast<size_t>(kernel - queued_.begin());
  const std::vector<Launcher> launchers = launchers_;
  record_->ready = 0;
  needs_clearing_ = true;
  forget_launches();
  // Only unchecked writes out of bounds could do this.
  if (!failed || record_->site >= failed->code->artifact().sites.size())
    throw DeviceError("a kernel has overwritten the failure record");
  const Artifact& artifact = failed->code->artifact();
  if (traps_) context_->lose(fmt::format("because the kernel {} trapped", artifact.name));
  const KernelFailure failure = failure_at(artifact, record_->site, record_->words);
  for (const auto& [thread, kernels] : launchers) {
    if (kernels > kernels_ahead && thread != thread_number()) missed_.try_emplace(thread, failure);
  }
  throw KernelFailure(failure);
}

// Another stream may have been the first to meet this one's trap.
void Stream::throw_loss() {
  if (has_failed() && !queued_.empty()) throw_failure();
  throw context_->loss();
}

// A fault is sticky, so waiting once more tells it from the failure of one call.
bool Stream::has_faulted() {
  try {
    const Context::Scope scope(*context_);
    wait();
    return false;
  } catch (const DriverError&) {
    return true;
  }
}

void Stream::explain(const DriverError& error) {
  const bool was_waiting = is_waiting_;
  const std::string culprit = queued_kernels();
  if (has_faulted()) context_->lose("after a fault in " + culprit);
  if (has_failed()) throw_failure();
  forget_launches();
  if (!context_->is_lost && !was_waiting) throw error;
  throw DeviceError(fmt::format("{} failed in {}: {}", context_->device.name, culprit, error.what()));
}

}  // namespace qd::runtime

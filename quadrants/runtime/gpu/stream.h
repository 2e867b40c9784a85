#pragma once

#include <map>
#include <vector>

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/gpu_abi.h"
#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/context.h"

namespace qd::runtime {

// What must stay alive while a kernel is queued. Its address is how device code names it.
struct LoadedKernel {
  Artifact artifact;
  std::shared_ptr<void> module;
  Buffer frame;
  Buffer arguments;
  bool is_queued = false;
};

// The driver's default stream, which is ordered with PyTorch's, and the failures of the work on it.
class Stream {
 public:
  Stream(std::shared_ptr<Context> context, bool traps);
  ~Stream();

  // Runs `calls` alone, with the context current. It first throws any failure of earlier work that is known by now. If
  // a call fails, it throws the cause: a failed check, a fault in a kernel, or else the call's own error.
  template <class Calls>
  void submit(Host* host, Calls&& calls) {
    driver_.refuse_if_inherited();
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      if (host) host->before_waiting();
      lock.lock();
    }
    if (context_->is_lost) throw DeviceError(loss_);
    try {
      const Context::Scope scope(*context_);
      prepare();
      calls();
    } catch (const DriverError& error) {
      explain(error);
    }
  }

  // The rest is for `calls`.
  void note_launch(const std::shared_ptr<LoadedKernel>& kernel);
  // Waits, and throws KernelFailure if a check has failed.
  void finish();
  void* control() const { return control_.get(); }

 private:
  struct Launcher {
    uint64_t thread;
    size_t kernels;  // in `queued_` after its latest launch
  };

  bool has_failed() const { return std::atomic_ref(record_->ready).load(std::memory_order_acquire) != 0; }
  void prepare();
  void wait();
  void forget_launches();
  std::string queued_kernels() const;
  [[noreturn]] void throw_failure();
  [[noreturn]] void explain(const DriverError& error);

  std::shared_ptr<Context> context_;
  const Driver& driver_;
  bool traps_;
  std::shared_ptr<void> pinned_;
  abi::FailureRecord* record_;
  std::shared_ptr<void> control_;
  abi::GpuControl clear_control_{};
  std::mutex mutex_;
  std::vector<std::shared_ptr<LoadedKernel>> queued_;  // since the stream was last known to be idle
  std::vector<Launcher> launchers_;                    // likewise
  // By thread: a failure that another has thrown, and that may have cancelled this one's launches.
  std::map<uint64_t, KernelFailure> missed_;
  bool needs_clearing_ = true;
  bool is_waiting_ = false;
  std::string loss_;
};

}  // namespace qd::runtime

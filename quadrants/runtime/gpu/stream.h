#pragma once

#include <map>
#include <vector>

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/artifact/gpu_abi.h"
#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/context.h"
#include "quadrants/runtime/gpu/loaded_code.h"
#include "quadrants/runtime/gpu/peer_streams.h"

namespace qd::runtime {

// What must stay alive while a kernel is queued. Its address is how device code names it.
struct LoadedKernel {
  std::shared_ptr<const LoadedCode> code;
  bool is_queued = false;
};

// A stream of the driver, kept in order with those of its peers, and the failures of the work on it.
class Stream {
 public:
  // A null `handle` is the default stream. It has the same peers as `parent`, if there is one.
  Stream(std::shared_ptr<Context> context, bool traps, std::shared_ptr<void> handle, const Stream* parent);
  ~Stream();

  // Runs `calls` alone, with the context current. It first throws any failure of earlier work that is known by now. If
  // a call fails, it throws the cause: a failed check, a fault in a kernel, or else the call's own error.
  template <class Calls>
  void submit(Host* host, Calls&& calls) {
    driver_.refuse_if_inherited();
    const std::vector<void*> others = peers_.current();
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      if (host) host->before_waiting();
      lock.lock();
    }
    if (context_->is_lost) throw_loss();
    try {
      const Context::Scope scope(*context_);
      prepare();
      for (void* other : others) peers_.order(other, handle());
      calls();
      for (void* other : others) peers_.order(handle(), other);
    } catch (const DriverError& error) {
      explain(error);
    }
  }

  void follow(const Peer& peer, Host* host) {
    // The empty call orders the work so far.
    if (peers_.add(peer)) submit(host, [] {});
  }

  // The rest is for `calls`.
  void hand_over(void* stream) { peers_.order(handle(), stream); }
  void note_launch(std::shared_ptr<LoadedKernel> kernel);
  // Waits, and throws KernelFailure if a check has failed.
  void finish();
  // The same, for a launch that goes on afterwards.
  void wait_within_launch();
  uint64_t waits() const { return waits_; }
  // It expires with the stream. The default stream has none.
  std::weak_ptr<void> identity() const { return handle_; }
  void* handle() const { return handle_.get(); }
  void* control() const { return control_.get(); }

 private:
  struct Launcher {
    uint64_t thread;
    size_t kernels;  // in `queued_` after its latest launch
  };

  bool has_failed() const { return std::atomic_ref(record_->ready).load(std::memory_order_acquire) != 0; }
  bool has_faulted();
  void allocate();
  void prepare();
  void wait();
  void forget_launches();
  std::string queued_kernels() const;
  [[noreturn]] void throw_failure();
  [[noreturn]] void throw_loss();
  [[noreturn]] void explain(const DriverError& error);

  std::shared_ptr<Context> context_;
  const Driver& driver_;
  bool traps_;
  std::shared_ptr<void> handle_;
  PeerStreams peers_;
  std::shared_ptr<void> pinned_;
  abi::FailureRecord* record_ = nullptr;
  std::shared_ptr<void> control_;
  abi::GpuControl clear_control_{};
  std::mutex mutex_;
  std::vector<std::shared_ptr<LoadedKernel>> queued_;  // since the stream was last known to be idle
  std::vector<Launcher> launchers_;                    // likewise
  // By thread: a failure that another has thrown, and that may have cancelled this one's launches.
  std::map<uint64_t, KernelFailure> missed_;
  bool needs_clearing_ = true;
  bool is_waiting_ = false;
  uint64_t waits_ = 0;
};

}  // namespace qd::runtime

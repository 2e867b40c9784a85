#pragma once

#include <chrono>
#include <exception>
#include <mutex>

#include "quadrants/core/artifact/abi.h"
#include "quadrants/runtime/device.h"

namespace qd::runtime {

class ThreadPool;

// One running launch: its failure record and its printed text. It lives on the caller's stack.
class CpuLaunch : public abi::Launch {
 public:
  CpuLaunch(const Artifact& artifact, ThreadPool& pool, Host& host) : pool(pool), artifact_(artifact), host_(host) {}

  // The import behind prints and failed checks.
  static void report(abi::Launch* launch, uint32_t site, const uint64_t* words) noexcept;
  static void before_long_loop(abi::Launch* launch) noexcept;

  bool stopped() const { return stop.load(std::memory_order_relaxed) != 0; }
  // Before other threads work on the launch.
  void expect_threads() { host_.before_waiting(); }
  // Also lets the host interrupt, which costs it a system call.
  void expect_long_run();
  // Generated code cannot be unwound, so an exception waits here. The first one wins.
  void fail_with_current_exception();
  // Delivers the printed text, and then throws if the launch was stopped.
  void finish();

  ThreadPool& pool;

 private:
  void print(const std::string& text);

  const Artifact& artifact_;
  Host& host_;
  bool watched_ = false;
  std::mutex mutex_;
  std::string printed_;
  std::chrono::steady_clock::time_point printed_at_;
  std::exception_ptr failure_;
};

}  // namespace qd::runtime

#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "quadrants/runtime/profile.h"

namespace qd {

// The tracing or the compiling of one kernel. If standard error is a terminal, a line there says how it is going, once
// the two have taken two seconds together. The line is erased afterwards.
class Progress {
 public:
  Progress(runtime::profile::Activity activity, std::string kernel);
  Progress(const Progress&) = delete;
  ~Progress();

  // A stage of several parts shows how many are done.
  void begin_stage(std::string_view stage, size_t parts = 0);
  void finish_part();

  // After Ctrl-C, for the compiles that go on with nobody waiting.
  static void hide_current();

 private:
  using Clock = std::chrono::steady_clock;

  void show_until_done();

  const std::string kernel_;
  const runtime::profile::Span span_;
  const bool is_trace_;
  const uint64_t epoch_;
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::condition_variable ended_;
  std::string_view stage_;
  size_t parts_ = 0;
  size_t finished_parts_ = 0;
  bool is_done_ = false;
  std::thread display_;
};

}  // namespace qd

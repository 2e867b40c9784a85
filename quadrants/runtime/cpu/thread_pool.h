#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "quadrants/runtime/device.h"

namespace qd::runtime {

// One device's use of the process's workers.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);

  int size() const { return size_; }

  // Calls `work(worker, item)` once for each item below `items`, or until it returns false. The caller is worker 0.
  //
  // Each worker starts on a contiguous share of its own, so that repeated loops find their data in the same core's
  // cache, and then takes from the others'. Nobody waits for a worker that has not started.
  void for_each(int workers, int64_t items, const std::function<bool(int worker, int64_t item)>& work);

  // Memory that is kept for reuse, because fresh pages cost more than the work done in them.
  struct Scratch {
    Buffer buffer;
    size_t bytes = 0;
  };
  Scratch take_scratch(size_t bytes);
  void return_scratch(Scratch scratch);

 private:
  int size_;
  std::mutex scratch_mutex_;
  std::vector<Scratch> scratch_;
};

}  // namespace qd::runtime

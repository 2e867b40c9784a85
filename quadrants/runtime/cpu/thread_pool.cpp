#include "quadrants/runtime/cpu/thread_pool.h"

#include <algorithm>

#include "quadrants/runtime/cpu/memory.h"
#include "quadrants/runtime/cpu/workers.h"

namespace qd::runtime {

ThreadPool::ThreadPool(int threads) : size_(std::clamp(threads, 1, usable_cores())) {}

void ThreadPool::for_each(int workers, int64_t items, const std::function<bool(int, int64_t)>& work) {
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  std::vector<Share> shares(workers);
  for (int i = 0; i < workers; ++i) {
    shares[i].next = items / workers * i + std::min<int64_t>(i, items % workers);
    shares[i].end = shares[i].next + items / workers + (i < items % workers);
  }
  const auto run = [&](int worker) {
    for (int i = 0; i < workers; ++i) {
      Share& share = shares[(worker + i) % workers];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t item = share.next.fetch_add(1, std::memory_order_relaxed);
        if (item < share.end && !work(worker, item)) return;
      }
    }
  };
  if (workers == 1) return run(0);
  run_with_helpers(workers, std::cref(run));
}

// Neither of these waits for the lock, which a forked child may have inherited from a thread that it lacks.
ThreadPool::Scratch ThreadPool::take_scratch(size_t bytes) {
  Scratch scratch;
  if (const std::unique_lock lock(scratch_mutex_, std::try_to_lock); lock && !scratch_.empty()) {
    scratch = std::move(scratch_.back());
    scratch_.pop_back();
  }
  return scratch.bytes >= bytes ? scratch : Scratch{allocate_zeroed(bytes), bytes};
}

void ThreadPool::return_scratch(Scratch scratch) {
  if (const std::unique_lock lock(scratch_mutex_, std::try_to_lock); lock) scratch_.push_back(std::move(scratch));
}

}  // namespace qd::runtime

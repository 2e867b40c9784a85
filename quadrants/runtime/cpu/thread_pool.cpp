#include "quadrants/runtime/cpu/thread_pool.h"

#include <tbb/info.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>

#include "quadrants/runtime/cpu/memory.h"

namespace qd::runtime {

struct ThreadPool::Arena : tbb::task_arena {
  using task_arena::task_arena;
};

ThreadPool::ThreadPool(int threads)
    : size_(std::clamp(threads, 1, tbb::info::default_concurrency())), arena_(std::make_unique<Arena>(size_)) {}

ThreadPool::~ThreadPool() = default;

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
  if (workers == 1) {
    run(0);
    return;
  }
  arena_->execute([&] {
    tbb::task_group helpers;
    for (int worker = 1; worker < workers; ++worker) helpers.run([&run, worker] { run(worker); });
    helpers.run_and_wait([&] { run(0); });
  });
}

ThreadPool::Scratch ThreadPool::take_scratch(size_t bytes) {
  Scratch scratch;
  if (const std::scoped_lock lock(scratch_mutex_); !scratch_.empty()) {
    scratch = std::move(scratch_.back());
    scratch_.pop_back();
  }
  return scratch.bytes >= bytes ? scratch : Scratch{allocate_zeroed(bytes), bytes};
}

void ThreadPool::return_scratch(Scratch scratch) {
  const std::scoped_lock lock(scratch_mutex_);
  scratch_.push_back(std::move(scratch));
}

}  // namespace qd::runtime

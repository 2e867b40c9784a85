#include "quadrants/runtime/cpu/workers.h"

#include <immintrin.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "quadrants/runtime/threads.h"

namespace qd::runtime {
namespace {

// Loops tend to follow each other closely, and waking a thread costs more than many of them do.
constexpr auto kSpinTime = std::chrono::microseconds(20);
constexpr auto kYieldTime = std::chrono::microseconds(1000);

// Where threads wait for a condition on atomics. Whoever makes one true then rings.
class Bell {
 public:
  template <class Condition>
  void wait_until(const Condition& holds) {
    if (holds()) return;
    const auto start = std::chrono::steady_clock::now();
    for (auto now = start; now < start + kYieldTime; now = std::chrono::steady_clock::now()) {
      if (holds()) return;
      now < start + kSpinTime ? _mm_pause() : std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    rung_.wait(lock, holds);
    --sleepers_;
  }

  void ring() {
    if (sleepers_ == 0) return;
    // A sleeper that has just tested its condition holds this until it can be woken.
    mutex_.lock();
    mutex_.unlock();
    rung_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable rung_;
};

// One call of run_with_helpers. It lives on the caller's stack.
struct Job {
  void run_as(int helper) noexcept {
    try {
      run(helper);
    } catch (...) {
      if (!has_failed.exchange(true)) error = std::current_exception();
    }
  }

  const std::function<void(int)>& run;
  const unsigned float_mode = _mm_getcsr();  // so that a result does not depend on the thread that computes it
  std::atomic<int> unfinished = 0;           // offers that are neither withdrawn nor done
  std::atomic<bool> has_failed = false;
  std::exception_ptr error;
};

struct alignas(64) Worker {
  std::atomic<bool> is_claimed = false;  // from before an offer until it is withdrawn or done
  std::atomic<Job*> offer = nullptr;
  int helper = 0;  // which call of the offered job is this worker's
  bool has_thread = false;
};

// It is never destroyed, because its threads never end.
class Crew {
 public:
  static Crew& of_this_process() {
    if (Crew* crew = current) return *crew;
    Crew* first = nullptr;
    auto* made = new Crew;
    if (current.compare_exchange_strong(first, made)) return *made;
    delete made;
    return *first;
  }

  // A child has none of its parent's threads, and they may have left any lock held.
  static void forget() { current = nullptr; }

  void run(Job& job, int count) {
    // Taking workers in order gives each the same share of every loop, whose data is then in its cache.
    size_t asked = 0;
    for (int helper = 1; helper < count && asked < workers_.size(); ++asked) {
      if (make_offer(workers_[asked], job, helper)) ++helper;
    }
    offered_.ring();
    job.run_as(0);
    for (size_t i = 0; i < asked; ++i) {
      Job* expected = &job;
      if (!workers_[i].offer.compare_exchange_strong(expected, nullptr)) continue;
      workers_[i].is_claimed = false;
      --job.unfinished;
    }
    finished_.wait_until([&] { return job.unfinished == 0; });
  }

 private:
  bool make_offer(Worker& worker, Job& job, int helper) {
    if (worker.is_claimed.exchange(true)) return false;
    if (!worker.has_thread) worker.has_thread = start_thread("qd worker", kOwnStackBytes, [&] { serve(worker); });
    if (!worker.has_thread) return worker.is_claimed = false;
    ++job.unfinished;
    worker.helper = helper;
    worker.offer = &job;
    return true;
  }

  [[noreturn]] void serve(Worker& worker) {
    while (true) {
      offered_.wait_until([&] { return worker.offer != nullptr; });
      Job* job = worker.offer.exchange(nullptr);
      if (!job) continue;
      _mm_setcsr(job->float_mode);
      job->run_as(worker.helper);
      worker.is_claimed = false;
      if (--job->unfinished == 0) finished_.ring();
    }
  }

  static inline std::atomic<Crew*> current = nullptr;

  std::vector<Worker> workers_{std::max(std::thread::hardware_concurrency(), 1U) - size_t{1}};
  Bell offered_;
  Bell finished_;
};

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, Crew::forget);

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

void run_with_helpers(int count, const std::function<void(int)>& run) {
  Job job{run};
  Crew::of_this_process().run(job, count);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace qd::runtime

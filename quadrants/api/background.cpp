#include "quadrants/api/background.h"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "quadrants/api/progress.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/threads.h"

namespace qd {
namespace {

constexpr size_t kStackBytes = size_t{64} << 20;
constexpr auto kPollInterval = std::chrono::milliseconds(20);

struct Job {
  ForkDelay delay;
  std::packaged_task<void()> task;
};

// There are as many threads as there have been jobs at once. They stay, to keep their LLVM target machines.
struct Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::unique_ptr<Job>> jobs;
  size_t idle_threads = 0;
  int fork_delays = 0;
};

Shared* shared = new Shared;

void before_fork() {
  std::unique_lock lock(shared->mutex);
  shared->changed.wait(lock, [] { return shared->fork_delays == 0; });
  lock.release();  // NOLINT(bugprone-unused-return-value)
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(before_fork, [] { shared->mutex.unlock(); }, [] { shared = new Shared; });

std::unique_ptr<Job> next_job() {
  std::unique_lock lock(shared->mutex);
  shared->changed.wait(lock, [] { return !shared->jobs.empty(); });
  std::unique_ptr<Job> job = std::move(shared->jobs.front());
  shared->jobs.pop_front();
  return job;
}

[[noreturn]] void serve() {
  while (true) next_job()->task();
}

// Counts a thread as idle before its result is out, so that the caller's next compilation does not start another.
struct IdleAfterwards {
  ~IdleAfterwards() {
    const std::scoped_lock lock(shared->mutex);
    ++shared->idle_threads;
  }
};

// The task holds an IdleAfterwards. Returns false if there is no thread for it.
bool start(std::packaged_task<void()> task) {
  auto job = std::make_unique<Job>();
  job->task = std::move(task);
  const std::scoped_lock lock(shared->mutex);
  if (shared->idle_threads > 0) {
    --shared->idle_threads;
  } else if (!runtime::start_thread("qd compiler", kStackBytes, serve)) {
    return false;
  }
  shared->jobs.push_back(std::move(job));
  shared->changed.notify_all();
  return true;
}

int available_processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

ForkDelay::ForkDelay() {
  const std::scoped_lock lock(shared->mutex);
  ++shared->fork_delays;
}

ForkDelay::~ForkDelay() {
  const std::scoped_lock lock(shared->mutex);
  if (--shared->fork_delays == 0) shared->changed.notify_all();
}

Compilation compile_in_background(ir::Function function, CompileOptions options, bool with_listing) {
  std::packaged_task<Compiled()> task(
      [function = std::move(function), options = std::move(options), with_listing]() mutable {
        const IdleAfterwards idle;
        return compile_or_load(std::move(function), options, with_listing);
      });
  Compilation compilation = task.get_future();
  if (!start(std::packaged_task<void()>(std::move(task))))
    throw RuntimeError("cannot start a thread to compile in; the process is out of memory or threads");
  return compilation;
}

void run_in_parallel(int threads, size_t count, const std::function<void(size_t)>& run) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) run(i);
  };
  std::vector<std::future<void>> shares;
  const size_t wanted = std::min<size_t>(count, threads > 0 ? threads : available_processors());
  while (shares.size() + 1 < wanted) {
    std::packaged_task<void()> task([&] {
      const IdleAfterwards idle;
      work();
    });
    std::future<void> share = task.get_future();
    if (!start(std::move(task))) break;
    shares.push_back(std::move(share));
  }
  std::packaged_task<void()> own(work);
  shares.push_back(own.get_future());
  own();
  for (const std::future<void>& share : shares) share.wait();
  for (std::future<void>& share : shares) share.get();
}

void wait_for(const Compilation& compilation, runtime::Host& host) {
  std::atomic<uint32_t> stop = 0;
  host.watch(&stop);
  host.before_waiting();
  while (stop == 0 && compilation.wait_for(kPollInterval) != std::future_status::ready) {
  }
  host.watch(nullptr);
  if (stop == 0) return;
  Progress::hide_current();
  throw Interrupted();
}

}  // namespace qd

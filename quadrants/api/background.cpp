#include "quadrants/api/background.h"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/threads.h"

namespace qd {
namespace {

constexpr size_t kStackBytes = size_t{64} << 20;
constexpr auto kPollInterval = std::chrono::milliseconds(20);

struct Job {
  ForkDelay delay;
  std::packaged_task<Compiled()> task;
};

// There are as many threads as there have been compilations at once. They stay, to keep their LLVM target machines.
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
  auto job = std::make_unique<Job>();
  job->task = std::packaged_task<Compiled()>(
      [function = std::move(function), options = std::move(options), with_listing]() mutable {
        const IdleAfterwards idle;
        Compiled made{std::move(function)};
        made.artifact = compile(made.function, options, with_listing ? &made.listing : nullptr);
        return made;
      });
  Compilation compilation = job->task.get_future();

  const std::scoped_lock lock(shared->mutex);
  if (shared->idle_threads > 0) {
    --shared->idle_threads;
  } else if (!runtime::start_thread("qd compiler", kStackBytes, serve)) {
    throw RuntimeError("cannot start a thread to compile in; the process is out of memory or threads");
  }
  shared->jobs.push_back(std::move(job));
  shared->changed.notify_all();
  return compilation;
}

void wait_for(const Compilation& compilation, runtime::Host& host) {
  std::atomic<uint32_t> stop = 0;
  host.watch(&stop);
  host.before_waiting();
  while (stop == 0 && compilation.wait_for(kPollInterval) != std::future_status::ready) {
  }
  host.watch(nullptr);
  if (stop != 0) throw Interrupted();
}

}  // namespace qd

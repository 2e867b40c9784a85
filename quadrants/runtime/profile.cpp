#include "quadrants/runtime/profile.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace qd::runtime::profile {
namespace {

// Each holds two of the driver's events.
constexpr size_t kMaxQueued = 4096;

struct Queued {
  Record record;
  std::function<std::optional<double>()> wait;
};

struct Shared {
  std::mutex mutex;
  std::set<std::string, std::less<>> names;
  std::vector<Record> records;
  std::deque<Queued> queued;
  std::map<uint64_t, double> busy_until;  // by stream
};

// A forked child starts afresh, since another thread may hold the lock.
Shared* shared = new Shared;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { shared = new Shared; });

thread_local int unrecorded = 0;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

std::string_view kept(std::string_view name) {
  const std::scoped_lock lock(shared->mutex);
  const auto found = shared->names.find(name);
  return found != shared->names.end() ? *found : *shared->names.emplace(name).first;
}

void wait_until_at_most(size_t count) {
  while (true) {
    std::unique_lock lock(shared->mutex);
    if (shared->queued.size() <= count) return;
    auto [record, wait] = std::move(shared->queued.front());
    shared->queued.pop_front();
    lock.unlock();
    const std::optional<double> seconds = std::exchange(wait, nullptr)();
    if (!seconds) continue;
    lock.lock();
    // Events give only lengths. A launch starts once it is queued and its stream is free.
    double& busy_until = shared->busy_until[record.track];
    record.start = std::max(record.start, busy_until);
    record.seconds = *seconds;
    busy_until = record.start + record.seconds;
    shared->records.push_back(record);
  }
}

}  // namespace

std::vector<Record> take() {
  wait_until_at_most(0);
  const std::scoped_lock lock(shared->mutex);
  return std::exchange(shared->records, {});
}

void add_queued(std::string_view name, uint64_t stream, std::function<std::optional<double>()> wait) {
  const Record record{kept(name), Activity::GpuLaunch, stream, now(), 0};
  {
    const std::scoped_lock lock(shared->mutex);
    shared->queued.push_back({record, std::move(wait)});
  }
  wait_until_at_most(kMaxQueued);
}

void Span::begin(Activity activity, std::string_view name) {
  if (activity == Activity::Launch && unrecorded > 0) return;
  record_ = {kept(name), activity, static_cast<uint64_t>(gettid()), now(), 0};
}

void Span::end() noexcept {
  if (!record_) return;
  record_->seconds = now() - record_->start;
  const std::scoped_lock lock(shared->mutex);
  shared->records.push_back(*record_);
}

Unrecorded::Unrecorded() { ++unrecorded; }
Unrecorded::~Unrecorded() { --unrecorded; }

}  // namespace qd::runtime::profile

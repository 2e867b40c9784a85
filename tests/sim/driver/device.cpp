#include "driver/device.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace qd::sim {

void report(const Error& error) {
  if (!error.reason.empty()) std::fprintf(stderr, "simulated GPU: %s\n", error.reason.c_str());
}

void Device::remove_stream(uintptr_t stream) {
  run_to(mark(stream));
  queues_.erase(stream);
}

std::vector<Device::Mark> Device::ends(const std::function<bool(uintptr_t, const Queue&)>& is_wanted) const {
  std::vector<Mark> marks;
  for (const auto& [stream, queue] : queues_) {
    if (!queue.waiting.empty() && is_wanted(stream, queue)) marks.push_back(mark(stream));
  }
  std::ranges::sort(marks, std::greater(), [&](const Mark& each) { return queues_.at(each.stream).latest; });
  return marks;
}

std::vector<Device::Mark> Device::blockers_of(uintptr_t stream) const {
  return ends([&](uintptr_t other, const Queue& queue) {
    return stream == 0 ? queue.is_blocking : other == 0 && queues_.at(stream).is_blocking;
  });
}

Device::Mark Device::mark_in_order(uintptr_t stream) {
  if (!blockers_of(stream).empty()) enqueue(stream, [] { return std::nullopt; });
  return mark(stream);
}

void Device::enqueue(uintptr_t stream, Work work) {
  Queue& queue = queues_.at(stream);
  if (std::vector<Mark> blockers = blockers_of(stream); !blockers.empty()) {
    work = [this, blockers = std::move(blockers), own = std::move(work)] {
      for (const Mark blocker : blockers) run_to(blocker);
      return sticky_ == Status::kSuccess ? own() : std::nullopt;
    };
  }
  queue.latest = ++clock_;
  queue.waiting.push_back(std::move(work));
  if (queue.waiting.size() > kQueueDepth) run_oldest(queue);
}

Device::Mark Device::mark(uintptr_t stream) const {
  const Queue& queue = queues_.at(stream);
  return {stream, queue.started + queue.waiting.size()};
}

void Device::run_to(Mark mark) {
  if (!has_stream(mark.stream)) return;
  Queue& queue = queues_.at(mark.stream);
  while (queue.started < mark.position) run_oldest(queue);
}

void Device::drain() {
  for (const Mark end : ends([](uintptr_t, const Queue&) { return true; })) run_to(end);
}

size_t Device::pending() const {
  size_t count = 0;
  for (const auto& [stream, queue] : queues_) count += queue.waiting.size();
  return count;
}

void Device::run_oldest(Queue& queue) {
  const Work work = std::move(queue.waiting.front());
  queue.waiting.pop_front();
  ++queue.started;
  if (const std::optional<Error> fault = work()) {
    report(*fault);
    sticky_ = fault->status;
    drop_work();
  }
}

void Device::drop_work() {
  for (auto& [stream, queue] : queues_) {
    queue.started += queue.waiting.size();
    queue.waiting.clear();
  }
}

void Device::check() const {
  if (sticky_ != Status::kSuccess) throw Error{sticky_};
}

void Device::recover() {
  drop_work();
  sticky_ = Status::kSuccess;
}

}  // namespace qd::sim

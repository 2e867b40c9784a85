#include "driver/device.h"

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

void Device::enqueue(uintptr_t stream, Work work) {
  Queue& queue = queues_.at(stream);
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
  for (const auto& [stream, queue] : queues_) run_to(mark(stream));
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
  for (auto& [stream, queue] : queues_) queue = {.started = mark(stream).position};
}

void Device::check() const {
  if (sticky_ != Status::kSuccess) throw Error{sticky_};
}

void Device::recover() {
  drop_work();
  sticky_ = Status::kSuccess;
}

}  // namespace qd::sim

#include "driver/device.h"

#include <cstdio>
#include <utility>

namespace qd::sim {

void report(const Error& error) {
  if (!error.reason.empty()) std::fprintf(stderr, "simulated GPU: %s\n", error.reason.c_str());
}

void Device::enqueue(Work work) {
  queue_.push_back(std::move(work));
  if (queue_.size() > kQueueDepth) run_oldest();
}

void Device::drain() {
  while (!queue_.empty()) run_oldest();
}

void Device::run_oldest() {
  const Work work = std::move(queue_.front());
  queue_.pop_front();
  if (const std::optional<Error> fault = work()) {
    report(*fault);
    sticky_ = fault->status;
    queue_.clear();
  }
}

void Device::check() const {
  if (sticky_ != Status::kSuccess) throw Error{sticky_};
}

void Device::recover() {
  queue_.clear();
  sticky_ = Status::kSuccess;
}

}  // namespace qd::sim

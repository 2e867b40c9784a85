// One simulated device: its memory, its queue of work, and the error that it is stuck with.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "machine/memory.h"
#include "machine/status.h"

namespace qd::sim {

void report(const Error& error);

class Device {
 public:
  // Gives the fault that stopped it, if any.
  using Work = std::function<std::optional<Error>()>;

  explicit Device(uint32_t identity) : memory(identity) {}

  // A full queue runs its oldest work, as a real one would make the caller wait for it.
  void enqueue(Work work);
  void drain();
  size_t pending() const { return queue_.size(); }

  // Throws the sticky error, if there is one.
  void check() const;
  // Drops the queue and the sticky error.
  void recover();

  DeviceMemory memory;
  int retains = 0;  // of CUDA's primary context

 private:
  static constexpr size_t kQueueDepth = 4096;

  void run_oldest();

  std::deque<Work> queue_;
  Status sticky_ = Status::kSuccess;
};

}  // namespace qd::sim

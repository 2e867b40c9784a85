// One simulated device: its memory, its streams of work, and the error that it is stuck with.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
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

  // The work that a stream had been given at some moment.
  struct Mark {
    uintptr_t stream = 0;
    uint64_t position = 0;
  };

  // Stream 0 is the default one. All others are non-blocking: work runs only when something waits for it.
  void add_stream(uintptr_t stream) { queues_[stream]; }
  void remove_stream(uintptr_t stream);
  bool has_stream(uintptr_t stream) const { return queues_.contains(stream); }

  // A full queue runs its oldest work, as a real one would make the caller wait for it.
  void enqueue(uintptr_t stream, Work work);
  Mark mark(uintptr_t stream) const;
  void run_to(Mark mark);
  void drain();
  size_t pending() const;

  // Throws the sticky error, if there is one.
  void check() const;
  // Drops the queues and the sticky error.
  void recover();

  DeviceMemory memory;
  int retains = 0;  // of CUDA's primary context

 private:
  static constexpr size_t kQueueDepth = 4096;

  struct Queue {
    std::deque<Work> waiting;
    uint64_t started = 0;
  };

  void run_oldest(Queue& queue);
  void drop_work();

  std::map<uintptr_t, Queue> queues_{{0, {}}};
  Status sticky_ = Status::kSuccess;
};

}  // namespace qd::sim

// One simulated device: its memory, its streams of work, and the error that it is stuck with.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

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

  // Stream 0 is the default one. It and a blocking stream wait for each other's earlier work. Work runs only when
  // something waits for it, and of several streams, the one that was given work last runs first.
  void add_stream(uintptr_t stream, bool is_blocking) { queues_[stream].is_blocking = is_blocking; }
  size_t stream_count() const { return queues_.size() - 1; }
  void remove_stream(uintptr_t stream);
  bool has_stream(uintptr_t stream) const { return queues_.contains(stream); }

  // A full queue runs its oldest work, as a real one would make the caller wait for it.
  void enqueue(uintptr_t stream, Work work);
  Mark mark(uintptr_t stream) const;
  // For an event or a copy, which is ordered like any other work.
  Mark mark_in_order(uintptr_t stream);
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
    uint64_t latest = 0;  // when it was last given work
    bool is_blocking = false;
  };

  // The ends of the queues that have work and pass the test, in the order in which they are to run.
  std::vector<Mark> ends(const std::function<bool(uintptr_t stream, const Queue&)>& is_wanted) const;
  std::vector<Mark> blockers_of(uintptr_t stream) const;
  void run_oldest(Queue& queue);
  void drop_work();

  std::map<uintptr_t, Queue> queues_{{0, {}}};
  uint64_t clock_ = 0;
  Status sticky_ = Status::kSuccess;
};

}  // namespace qd::sim

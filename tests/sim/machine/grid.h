// Runs one launch on the calling host thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "machine/block.h"
#include "machine/fiber.h"
#include "machine/hardware.h"
#include "machine/kernel.h"
#include "machine/memory.h"
#include "machine/status.h"

namespace qd::sim {

struct Rules {
  bool strict_barriers = false;
  double watchdog_seconds = 60;
};

// A fiber runs threads one after another, and stays with a thread only if that has to wait. So a kernel that never
// waits is a plain loop on one fiber. A further block becomes resident only when the threads before it all wait or
// spin.
//
// One grid runs at a time in each driver library, under the driver's lock.
class Grid {
 public:
  // Stack that the simulator and the C library may use below a kernel's frames.
  static constexpr size_t kReservedStack = 32 << 10;

  Grid(const Launch& launch, const Hardware& hardware, const Rules& rules, const DeviceMemory& memory,
       const PinnedMemory& pinned);

  // Gives the fault that stopped the kernel, if any.
  std::optional<Error> run();

  const Launch& launch() const { return launch_; }
  const Hardware& hardware() const { return hardware_; }
  const Rules& rules() const { return rules_; }
  const DeviceMemory& memory() const { return memory_; }
  const PinnedMemory& pinned() const { return pinned_; }

  // The rest is for the running thread.
  static Grid& running() { return *running_; }
  Thread& thread() const { return *thread_; }

  void wake(Thread& thread) { ready_.push_back(&thread); }
  // Returns once the thread has been woken.
  void suspend();
  // Abandons every fiber without unwinding it, so callers must own nothing.
  [[noreturn]] void fail(Status status, std::string_view reason);

  // Notes an access that may be part of a spin, and now and then lets the other threads run.
  void poll() {
    if (++thread_->polls % kPollsPerTurn != 0) return;
    spinning_.push_back(thread_);
    suspend();
  }

  // Notes progress that could go on without end.
  void tick() {
    if (++ticks_ % kTicksPerClockRead == 0) check_watchdog();
  }

 private:
  static constexpr uint32_t kPollsPerTurn = 32;
  static constexpr uint32_t kTicksPerClockRead = 1 << 12;

  [[noreturn]] static void work();
  bool can_start_thread() const;
  void admit_block();
  Fiber& idle_fiber();
  void check_watchdog();

  static inline Grid* running_ = nullptr;

  const Launch& launch_;
  const Hardware& hardware_;
  const Rules& rules_;
  const DeviceMemory& memory_;
  const PinnedMemory& pinned_;

  uint32_t block_stride_;
  uint32_t admitted_ = 0;
  uint32_t vacancies_;
  std::deque<Block> blocks_;
  std::vector<Block*> idle_blocks_;
  Block* starting_ = nullptr;  // the block with threads left to start

  Fiber host_;
  Fiber* fiber_ = &host_;
  size_t fibers_used_ = 0;
  std::vector<Fiber*> idle_fibers_;

  Thread* thread_ = nullptr;
  std::deque<Thread*> ready_;
  std::deque<Thread*> spinning_;

  uint32_t ticks_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<Error> fault_;
};

}  // namespace qd::sim

// A resident block: its threads, its shared memory and its barrier.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "machine/storage.h"
#include "machine/subgroup.h"
#include "machine/thread.h"

namespace qd::sim {

class Grid;

// Waiting threads are woken through the grid, even one that completes the wait itself.
class Block {
 public:
  explicit Block(Grid& grid);

  // Starts afresh as block `index`.
  void begin(uint32_t index, bool descending);
  bool all_started() const { return started_ == threads_.size(); }
  bool finished() const { return live_ == 0; }
  Thread& start_thread();

  // Each thread's result is the number of threads that voted.
  void join_barrier(Thread& thread, uint64_t site, bool vote);
  void join_collective(Thread& thread, const Request& request);
  void exit(Thread& thread);

  uint32_t index() const { return index_; }
  const Storage& shared() const { return shared_; }

 private:
  Subgroup& subgroup_of(const Thread& thread) { return subgroups_[thread.index >> lane_bits_]; }
  uint64_t lane_bit(const Thread& thread) const { return uint64_t{1} << (thread.index & ((1U << lane_bits_) - 1)); }
  // Wakes whatever a change in `group` lets go on.
  void settle(Subgroup& group, uint64_t candidates);

  Grid& grid_;
  int lane_bits_;
  Storage shared_;
  std::vector<Thread> threads_;
  std::vector<Subgroup> subgroups_;
  uint32_t index_ = 0;
  bool descending_ = false;
  size_t started_ = 0;
  size_t live_ = 0;  // includes those not started
  size_t at_collectives_ = 0;
  std::vector<Thread*> at_barrier_;
  uint64_t barrier_site_ = 0;
  uint64_t votes_ = 0;
};

}  // namespace qd::sim

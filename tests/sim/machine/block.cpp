#include "machine/block.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "machine/grid.h"

namespace qd::sim {

Block::Block(Grid& grid)
    : grid_(grid),
      lane_bits_(std::countr_zero(grid.hardware().lanes)),
      shared_(grid.launch().shared_bytes),
      threads_(grid.launch().threads),
      subgroups_(((threads_.size() - 1) >> lane_bits_) + 1) {}

void Block::begin(uint32_t index, bool descending) {
  index_ = index;
  descending_ = descending;
  started_ = 0;
  live_ = threads_.size();
  std::memset(shared_.data(), kGarbageByte, shared_.size());
  for (size_t i = 0; i < subgroups_.size(); ++i) {
    const size_t first = i << lane_bits_;
    const size_t lanes = std::min<size_t>(grid_.hardware().lanes, threads_.size() - first);
    subgroups_[i] = {.lanes = &threads_[first], .live = ~uint64_t{0} >> (64 - lanes)};
  }
}

Thread& Block::start_thread() {
  const size_t index = descending_ ? threads_.size() - 1 - started_ : started_;
  ++started_;
  Thread& thread = threads_[index];
  thread.block = this;
  thread.index = index;
  thread.polls = 0;
  return thread;
}

void Block::join_barrier(Thread& thread, uint64_t site, bool vote) {
  if (!at_barrier_.empty() && site != barrier_site_) {
    grid_.fail(Status::kLaunchFailed, "barrier deadlock: threads of one block wait at different barriers");
  }
  if (grid_.rules().strict_barriers && live_ != threads_.size()) {
    grid_.fail(Status::kLaunchFailed, "barrier deadlock: a thread reached a barrier after another had exited");
  }
  barrier_site_ = site;
  votes_ += vote;
  at_barrier_.push_back(&thread);
  Subgroup& group = subgroup_of(thread);
  group.at_barrier |= lane_bit(thread);
  settle(group, 0);
}

void Block::join_collective(Thread& thread, const Request& request) {
  if (grid_.hardware().vendor == Vendor::kCuda && request.collective != Collective::kActiveLanes &&
      (request.meeting & lane_bit(thread)) == 0) {
    grid_.fail(Status::kLaunchFailed, "a thread is missing from its own member mask");
  }
  thread.request = request;
  ++at_collectives_;
  Subgroup& group = subgroup_of(thread);
  group.at_collective |= lane_bit(thread);
  settle(group, lane_bit(thread));
}

void Block::exit(Thread& thread) {
  --live_;
  Subgroup& group = subgroup_of(thread);
  group.live &= ~lane_bit(thread);
  if (at_barrier_.empty() && at_collectives_ == 0) return;
  if (grid_.rules().strict_barriers && !at_barrier_.empty()) {
    grid_.fail(Status::kLaunchFailed, "barrier deadlock: a thread exited while others waited at a barrier");
  }
  settle(group, group.live);
}

void Block::settle(Subgroup& group, uint64_t candidates) {
  while (uint64_t members = group.complete_one(grid_.hardware().vendor, candidates)) {
    at_collectives_ -= std::popcount(members);
    for (; members != 0; members &= members - 1) grid_.wake(group.lanes[std::countr_zero(members)]);
  }
  if (at_barrier_.size() + at_collectives_ != live_) return;
  if (at_collectives_ != 0) {
    grid_.fail(Status::kLaunchFailed, "barrier deadlock: no thread of the block can go on, and some wait for a warp");
  }
  for (Thread* thread : at_barrier_) {
    thread->result = votes_;
    grid_.wake(*thread);
  }
  for (Subgroup& each : subgroups_) each.at_barrier = 0;
  at_barrier_.clear();
  votes_ = 0;
}

}  // namespace qd::sim

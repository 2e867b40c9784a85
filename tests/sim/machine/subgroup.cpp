#include "machine/subgroup.h"

#include <bit>

#include "machine/storage.h"

namespace qd::sim {
namespace {

template <typename Visit>
void for_each_lane(uint64_t mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

// The waiting lanes that ask for the same thing as `request`.
uint64_t alike(const Subgroup& group, const Request& request) {
  uint64_t found = 0;
  for_each_lane(group.at_collective, [&](int lane) {
    const Request& other = group.lanes[lane].request;
    if (other.collective == request.collective && other.meeting == request.meeting) found |= uint64_t{1} << lane;
  });
  return found;
}

uint64_t complete_mask(const Subgroup& group, uint64_t candidates) {
  for (; candidates != 0; candidates &= candidates - 1) {
    const Request& request = group.lanes[std::countr_zero(candidates)].request;
    if (request.collective == Collective::kActiveLanes) continue;
    const uint64_t members = request.meeting & group.live;
    if ((members & ~group.at_collective) == 0 && alike(group, request) == members) return members;
  }
  return 0;
}

uint64_t earliest_active(const Subgroup& group, Vendor vendor) {
  if ((group.at_collective | group.at_barrier) != group.live) return 0;
  const Request* earliest = nullptr;
  for_each_lane(group.at_collective, [&](int lane) {
    const Request& request = group.lanes[lane].request;
    if (vendor == Vendor::kCuda && request.collective != Collective::kActiveLanes) return;
    if (!earliest || request.meeting < earliest->meeting) earliest = &request;
  });
  return earliest ? alike(group, *earliest) : 0;
}

}  // namespace

uint64_t Subgroup::complete_one(Vendor vendor, uint64_t candidates) {
  uint64_t members = vendor == Vendor::kCuda ? complete_mask(*this, candidates & at_collective) : 0;
  if (members == 0) members = earliest_active(*this, vendor);
  uint64_t votes = 0;
  for_each_lane(members, [&](int lane) { votes |= (lanes[lane].request.value & 1) << lane; });
  for_each_lane(members, [&](int lane) {
    Thread& thread = lanes[lane];
    const auto read = [&](uint32_t source, uint64_t absent) {
      return members >> source & 1 ? lanes[source].request.value : absent;
    };
    switch (thread.request.collective) {
      case Collective::kConverge:
        break;
      case Collective::kBallot:
      case Collective::kActiveLanes:
        thread.result = votes;
        break;
      case Collective::kReadFirstLane:
        thread.result = lanes[std::countr_zero(members)].request.value;
        break;
      case Collective::kReadLane:  // Its lane operand is a scalar register.
        thread.result = read(lanes[std::countr_zero(members)].request.source, kGarbage);
        break;
      case Collective::kPermute:
        thread.result = read(thread.request.source, 0);
        break;
      case Collective::kShuffleIndex:
      case Collective::kShuffleButterfly:
        thread.result = read(thread.request.source, kGarbage);
        break;
    }
  });
  at_collective &= ~members;
  return members;
}

}  // namespace qd::sim

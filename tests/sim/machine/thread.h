// A simulated thread, and what it asks of its subgroup.
#pragma once

#include <cstdint>

namespace qd::sim {

class Block;
class Fiber;

enum class Collective : uint8_t {
  kConverge,
  kBallot,
  kActiveLanes,  // has no member mask, so it meets as on AMD
  kReadFirstLane,
  kReadLane,
  kPermute,
  kShuffleIndex,
  kShuffleButterfly,
};

struct Request {
  Collective collective;
  uint32_t source;   // the lane to read, where there is one
  uint64_t meeting;  // whom to meet: on CUDA the member mask, and on AMD the instruction's place in program order
  uint64_t value;
};

struct Thread {
  Block* block;
  Fiber* fiber;
  uint32_t index;
  uint32_t polls;
  Request request;
  uint64_t result;  // of the barrier or collective that it waited at
};

}  // namespace qd::sim

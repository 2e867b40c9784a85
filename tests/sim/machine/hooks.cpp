#include "machine/hooks.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "machine/grid.h"

namespace qd::sim::hooks {
namespace {

Word word(const void* pointer) { return reinterpret_cast<Word>(pointer); }

bool inside(Word address, Word bytes, Word start, Word size) {
  return address - start < size && bytes <= size - (address - start);
}

[[noreturn, gnu::noinline]] void bad_access(Status status, const char* problem, Word address, Word bytes, Word mode) {
  char text[128];
  const auto end = fmt::format_to_n(text, sizeof(text), "{}: a {}-byte {} at {:#x}", problem, bytes,
                                    mode & kWrites ? "write" : "read", address);
  Grid::running().fail(status, {text, end.out});
}

// `host` is zero if the access is outside its memory.
inline Word admit(Word host, const char* problem, Word address, Word bytes, Word mode) {
  if (bytes == 0) return address;
  if (host == 0) bad_access(Status::kIllegalAddress, problem, address, bytes, mode);
  if (address & mode & kAlignmentMask) {
    const bool cuda = Grid::running().hardware().vendor == Vendor::kCuda;
    bad_access(cuda ? Status::kMisalignedAddress : Status::kIllegalAddress, "misaligned address", address, bytes, mode);
  }
  if (mode & kPolls) Grid::running().poll();
  return host;
}

Word find_shared(Word address, Word bytes) {
  return word(Grid::running().thread().block->shared().range(address - kSharedBase, bytes));
}

[[gnu::noinline]] Word find_outside_device_memory(Word address, Word bytes, Word mode) {
  const Grid& grid = Grid::running();
  if (mode & kGeneric) {
    if (const Word host = find_shared(address, bytes)) return host;
    const Word frame = word(__builtin_frame_address(0));
    if (inside(address, bytes, frame, grid.thread().fiber->top() - frame)) return address;
  }
  if (!(mode & kWrites)) {
    for (const ConstantTable& table : grid.launch().kernel->constants) {
      if (inside(address, bytes, table.address, table.size)) return address;
    }
  }
  return word(grid.pinned().find(address, bytes));
}

float flushed(float value) { return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value; }

Word meet(Collective collective, Word meeting, Word value, Word source = 0) {
  Grid& grid = Grid::running();
  Thread& thread = grid.thread();
  thread.block->join_collective(thread, {collective, static_cast<uint32_t>(source), meeting, value});
  grid.suspend();
  return thread.result;
}

Word segment_mask(Word clamp) { return clamp >> 8 & 31; }

// A lane whose source is past the end of its segment reads itself.
Word shuffle(Collective collective, Word mask, Word value, Word source, Word clamp) {
  const Word last = (lane_index() & segment_mask(clamp)) | (clamp & 31 & ~segment_mask(clamp));
  return meet(collective, mask, value, source <= last ? source : lane_index());
}

Word lower_lanes() { return (Word{1} << lane_index()) - 1; }

}  // namespace

Word access(Word address, Word bytes, Word mode) {
  Word host = word(Grid::running().memory().find(address, bytes));
  if (host == 0) host = find_outside_device_memory(address, bytes, mode);
  return admit(host, "illegal address", address, bytes, mode);
}

Word access_shared(Word address, Word bytes, Word mode) {
  address = static_cast<uint32_t>(address);
  return admit(find_shared(address, bytes), "illegal address in shared memory", address - kSharedBase, bytes, mode);
}

Word access_object(Word address, Word bytes, Word mode, Word object, Word object_bytes) {
  const Word host = inside(address, bytes, object, object_bytes) ? address : 0;
  return admit(host, "illegal address in a local array or constant table", address, bytes, mode);
}

Word atomic_add_f32(Word host_address, Word bits) {
  const Grid& grid = Grid::running();
  const Storage& shared = grid.thread().block->shared();
  const bool flushes =
      grid.hardware().atomic_add_flushes && !inside(host_address, sizeof(float), word(shared.data()), shared.size());
  const auto addend = std::bit_cast<float>(static_cast<uint32_t>(bits));
  float old = 0;
  std::memcpy(&old, reinterpret_cast<const void*>(host_address), sizeof(old));
  const float sum = flushes ? flushed(flushed(old) + flushed(addend)) : old + addend;
  std::memcpy(reinterpret_cast<void*>(host_address), &sum, sizeof(sum));
  return std::bit_cast<uint32_t>(old);
}

void loop_back() { Grid::running().tick(); }

void before_call(Word frame_bytes) {
  Grid& grid = Grid::running();
  if (word(__builtin_frame_address(0)) - grid.thread().fiber->bottom() < frame_bytes + Grid::kReservedStack) {
    grid.fail(Status::kIllegalAddress, "stack overflow");
  }
  grid.tick();
}

void trap() { Grid::running().fail(Status::kLaunchFailed, "trap"); }
void unreachable() { Grid::running().fail(Status::kLaunchFailed, "unreachable code was reached"); }

Word thread_index() { return Grid::running().thread().index; }
Word block_index() { return Grid::running().thread().block->index(); }
Word block_size() { return Grid::running().launch().threads; }
Word grid_size() { return Grid::running().launch().blocks; }
Word lane_index() { return thread_index() & (Grid::running().hardware().lanes - 1); }

Word barrier(Word site, Word vote) {
  Grid& grid = Grid::running();
  Thread& thread = grid.thread();
  thread.block->join_barrier(thread, site, vote != 0);
  grid.suspend();
  return thread.result;
}

Word shuffle_index(Word mask, Word value, Word lane, Word clamp) {
  const Word source = (lane_index() & segment_mask(clamp)) | (lane & 31 & ~segment_mask(clamp));
  return shuffle(Collective::kShuffleIndex, mask, value, source, clamp);
}

Word shuffle_butterfly(Word mask, Word value, Word lane, Word clamp) {
  return shuffle(Collective::kShuffleButterfly, mask, value, lane_index() ^ (lane & 31), clamp);
}

Word ballot(Word meeting, Word vote) { return meet(Collective::kBallot, meeting, vote); }

void converge(Word meeting) { meet(Collective::kConverge, meeting, 0); }

Word active_lanes(Word site) { return meet(Collective::kActiveLanes, site, 1); }

Word permute(Word site, Word byte_address, Word value) {
  const Word reach = Grid::running().hardware().permute_lanes - 1;
  return meet(Collective::kPermute, site, value, (lane_index() & ~reach) | (byte_address / 4 & reach));
}

Word read_first_lane(Word site, Word value) { return meet(Collective::kReadFirstLane, site, value); }
Word read_lane(Word site, Word value, Word lane) { return meet(Collective::kReadLane, site, value, lane % 64); }
Word count_lower_lanes_low(Word mask, Word base) { return base + std::popcount(mask & lower_lanes()); }
Word count_lower_lanes_high(Word mask, Word base) { return base + std::popcount(mask << 32 & lower_lanes()); }

}  // namespace qd::sim::hooks

// What a retargeted kernel calls. Every operand and result is a zero-extended word, so one emitter serves them all.
#pragma once

#include <cstdint>

namespace qd::sim::hooks {

using Word = uint64_t;

// An access's `mode` is its required alignment minus one, with these flags.
inline constexpr Word kAlignmentMask = 0xff;
inline constexpr Word kWrites = 1 << 8;
inline constexpr Word kPolls = 1 << 9;     // atomic or volatile
inline constexpr Word kGeneric = 1 << 10;  // may also be to shared memory or the stack

// Each of these gives the host address for an access, or faults.
Word access(Word address, Word bytes, Word mode);
Word access_shared(Word address, Word bytes, Word mode);
Word access_object(Word address, Word bytes, Word mode, Word object, Word object_bytes);

// An f32 atomic add at an address that has been checked and translated. Gives the old bits.
Word atomic_add_f32(Word host_address, Word bits);

void loop_back();
void before_call(Word frame_bytes);
void trap();
void unreachable();

Word thread_index();
Word block_index();
Word block_size();
Word grid_size();
Word lane_index();

// Gives the number of threads with a nonzero `vote`.
Word barrier(Word site, Word vote);

// NVPTX. The operands are those of the instructions.
Word shuffle_index(Word mask, Word value, Word lane, Word clamp);
Word shuffle_butterfly(Word mask, Word value, Word lane, Word clamp);
Word active_lanes(Word site);

// `meeting` is that of a Request.
Word ballot(Word meeting, Word vote);
void converge(Word meeting);

// AMDGPU.
Word permute(Word site, Word byte_address, Word value);
Word read_first_lane(Word site, Word value);
Word read_lane(Word site, Word value, Word lane);
Word count_lower_lanes_low(Word mask, Word base);
Word count_lower_lanes_high(Word mask, Word base);

}  // namespace qd::sim::hooks

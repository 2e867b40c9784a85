// The contract between GPU code and the runtime. The code generator takes its offsets from these structs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace qd::abi {

// What the runtime passes beside the arguments, in the slots after them.
enum class GpuSlot : uint8_t {
  Control,
  Frame,
  Module,     // a number that the host knows the kernel by
  Arguments,  // a device copy of the argument slots, for a task that uses too many to take by value
  Printed,    // a count of words, and then each print's site and values. None starts after kPrintedWords
  Blocks,
};
inline constexpr uint32_t kGpuSlots = 6;

inline constexpr size_t kMaxParameterBytes = 4096;
inline constexpr size_t kMaxFailureWords = 4096;
inline constexpr uint64_t kPrintedWords = uint64_t{4} << 20;
// A task that reduces has room in the frame for the partial results of this many blocks.
inline constexpr uint32_t kMaxReducingBlocks = 2048;
// How many tasks of one launch may run at once.
inline constexpr uint32_t kMaxBranches = 16;

// In pinned host memory, which outlives a lost context. Only the first thread to fail writes it, and `ready` last.
struct FailureRecord {
  uint32_t ready;
  uint32_t site;
  uint64_t module;
  uint64_t words[kMaxFailureWords];
};

// In device memory, one for each stream.
struct GpuControl {
  uint32_t stop;
  uint32_t claimed;      // by the thread that writes the record
  uint32_t blocks_done;  // of the task that is reducing; its last block clears it
  FailureRecord* record;
  uint32_t blocks_done_in_branch[kMaxBranches];
};

}  // namespace qd::abi

// The address spaces that kernels and copies see.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "machine/storage.h"

namespace qd::sim {

// Where each block sees its shared memory. It survives being cut to AMD's 32-bit pointers.
inline constexpr uint64_t kSharedBase = 0x7f000000;

// One device's memory. An address is a tag, a slot and an offset: the tag makes it invalid on the host and on other
// devices, and the slot finds its allocation without a search. Slots are used in rotation, so that a stale address
// stays invalid for a long time.
class DeviceMemory {
 public:
  // `identity` is below 64, and unique in the process.
  explicit DeviceMemory(uint32_t identity) : tag_(kDeviceBit | uint64_t{identity} << kTagShift) {}

  static bool is_device_address(uint64_t address) { return address >= kDeviceBit; }

  uint64_t allocate(size_t bytes, size_t capacity);
  // Whether `address` was the start of an allocation.
  bool free(uint64_t address);
  void clear();
  size_t count() const { return count_; }

  // Null unless the whole range is inside one allocation.
  std::byte* find(uint64_t address, uint64_t bytes) const {
    const uint64_t slot = (address - tag_) >> kSlotShift;
    return slot < slots_.size() ? slots_[slot].range(address & kOffsetMask, bytes) : nullptr;
  }

 private:
  static constexpr int kSlotShift = 38;
  static constexpr int kTagShift = 56;
  static constexpr uint64_t kDeviceBit = uint64_t{1} << 62;
  static constexpr uint64_t kOffsetMask = (uint64_t{1} << kSlotShift) - 1;
  static constexpr size_t kSlots = size_t{1} << (kTagShift - kSlotShift);

  uint64_t tag_;
  std::vector<Storage> slots_;
  size_t next_ = 0;
  size_t count_ = 0;
  size_t used_bytes_ = 0;
};

// Page-locked host memory. As under unified addressing, the host and every device reach it at the same address.
class PinnedMemory {
 public:
  void* allocate(size_t bytes, int device);
  // Whether `address` was the start of an allocation.
  bool free(uint64_t address) { return allocations_.erase(address) != 0; }
  // Frees what `device` allocated, and counts it.
  size_t free_all_of(int device);
  size_t count() const { return allocations_.size(); }

  // Null unless the whole range is inside one allocation.
  std::byte* find(uint64_t address, uint64_t bytes) const;

 private:
  struct Allocation {
    Storage storage;
    int device;
  };
  std::map<uint64_t, Allocation> allocations_;
};

}  // namespace qd::sim

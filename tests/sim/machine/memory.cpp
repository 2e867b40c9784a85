#include "machine/memory.h"

#include <new>
#include <utility>

namespace qd::sim {

uint64_t DeviceMemory::allocate(size_t bytes, size_t capacity) {
  if (bytes > kOffsetMask || used_bytes_ + bytes > capacity || count_ == kSlots) throw std::bad_alloc();
  while (next_ < slots_.size() && slots_[next_].data()) next_ = (next_ + 1) % kSlots;
  const size_t slot = next_;
  if (slot == slots_.size()) slots_.emplace_back();
  slots_[slot] = Storage(bytes);
  next_ = (slot + 1) % kSlots;
  used_bytes_ += bytes;
  ++count_;
  return tag_ | slot << kSlotShift;
}

bool DeviceMemory::free(uint64_t address) {
  if ((address & kOffsetMask) != 0 || !find(address, 1)) return false;
  Storage& storage = slots_[(address - tag_) >> kSlotShift];
  used_bytes_ -= storage.size();
  --count_;
  storage = Storage();
  return true;
}

void DeviceMemory::clear() {
  for (size_t slot = 0; count_ != 0; ++slot) free(tag_ | slot << kSlotShift);
}

void* PinnedMemory::allocate(size_t bytes, int device) {
  Storage storage(bytes);
  void* address = storage.data();
  allocations_.emplace(reinterpret_cast<uint64_t>(address), Allocation{std::move(storage), device});
  return address;
}

size_t PinnedMemory::free_all_of(int device) {
  return std::erase_if(allocations_, [&](const auto& entry) { return entry.second.device == device; });
}

std::byte* PinnedMemory::find(uint64_t address, uint64_t bytes) const {
  auto entry = allocations_.upper_bound(address);
  if (entry == allocations_.begin()) return nullptr;
  --entry;
  return entry->second.storage.range(address - entry->first, bytes);
}

}  // namespace qd::sim

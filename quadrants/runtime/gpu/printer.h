#pragma once

#include <vector>

#include "quadrants/runtime/gpu/memory_pool.h"

namespace qd::runtime {

// The host's side of a kernel's prints, whose buffer is laid out as abi::GpuSlot::Printed says.
class Printer {
 public:
  // What a launch has printed, still as the device wrote it.
  struct Output {
    std::vector<uint64_t> words;
    bool overflowed = false;
  };

  Printer(const Driver& driver, const Artifact& artifact);

  bool prints() const { return longest_ != 0; }
  // For these two the context must be current. The first gives an empty buffer.
  Buffer start(MemoryPool& pool, void* stream) const;
  Output collect(const std::byte* buffer) const;
  void deliver(const Output& output, Host& host) const;

 private:
  const Driver& driver_;
  const Artifact& artifact_;
  size_t longest_ = 0;  // of the prints, in words
};

}  // namespace qd::runtime

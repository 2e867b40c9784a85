// A kernel as host code, and one launch of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "machine/hardware.h"

namespace qd::sim {

struct ConstantTable {
  uint64_t address;
  uint64_t size;
};

struct Kernel {
  std::string name;
  void (*entry)(const std::byte* parameters) = nullptr;  // runs one thread
  uint32_t parameter_bytes = 0;
  uint32_t min_threads = 1;
  uint32_t max_threads = kMaxBlockThreads;
  size_t frame_bytes = 0;  // a bound on its stack, recursion aside
  std::span<const ConstantTable> constants;
};

struct Launch {
  const Kernel* kernel;
  uint32_t blocks;
  uint32_t threads;
  uint32_t shared_bytes;
  std::vector<std::byte> parameters;
};

}  // namespace qd::sim

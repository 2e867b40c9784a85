#pragma once

#include <string>

#include "quadrants/core/artifact/gpu_target.h"

namespace qd::runtime {

struct GpuInfo {
  GpuTarget target;  // the newest whose code the device runs
  std::string name;
  std::string driver;  // such as "CUDA 12.4"
  int index = 0;
  int handle = 0;
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int shared_bytes_per_block = 0;
  // On CUDA.
  int capability = 0;  // times ten
  int clock_kilohertz = 0;
  bool has_conditional_nodes = false;  // in its graphs, as far as the version tells
};

// Makes no context. Throws a RuntimeError that says why the device cannot be used.
GpuInfo find_gpu(GpuVendor vendor, int index);

}  // namespace qd::runtime

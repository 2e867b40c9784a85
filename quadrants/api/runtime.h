#pragma once

#include <string>
#include <vector>

#include "quadrants/codegen/cpu/compile.h"
#include "quadrants/runtime/device.h"

namespace qd {

// A device and the way to compile for it. Kernels share ownership of it.
class Runtime {
 public:
  struct Options {
    int threads = 1;
    uint64_t random_seed = 0;
    std::string cpu_level;  // empty for the best that the host has
    int lanes = 0;
    bool verify = false;
    std::vector<std::string> dumped_stages;  // pass names, "trace", "llvm", "asm" or "all"
  };

  explicit Runtime(Options options);

  runtime::Device& device() { return *device_; }
  std::string_view target() const { return cpu_.level.name; }
  // Compiles a traced function for arrays of these layouts, and leaves it in its final form.
  Artifact compile(ir::Function& function, std::span<const Layout> layouts, bool fast_math) const;

 private:
  bool dumps(std::string_view stage) const;

  Options options_;
  codegen::CpuOptions cpu_;
  std::unique_ptr<runtime::Device> device_;
};

}  // namespace qd

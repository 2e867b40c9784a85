// A loaded module, compiled for the host.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "machine/hardware.h"
#include "machine/kernel.h"

namespace llvm::orc {
class JITDylib;
}

namespace qd::sim {

class Program {
 public:
  // Throws Error.
  Program(const void* image, const Hardware& hardware, int driver_version);

  const std::vector<Kernel>& kernels() const { return kernels_; }

 private:
  struct Unload {
    void operator()(llvm::orc::JITDylib* library) const;
  };

  std::unique_ptr<llvm::orc::JITDylib, Unload> library_;
  std::vector<ConstantTable> constants_;
  std::vector<Kernel> kernels_;
};

}  // namespace qd::sim

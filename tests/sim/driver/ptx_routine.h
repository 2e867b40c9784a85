// Runs the small hand-written PTX kernel that sets a graph's condition, for which no LLVM module is saved.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "machine/kernel.h"

namespace qd::sim {

// One thread of straight-line code on 32-bit and 64-bit integers. Anything else throws an Error.
class PtxRoutine {
 public:
  struct Machine {
    std::function<uint32_t(uint64_t address)> load;
    std::function<void(uint64_t handle, uint32_t value)> set_conditional;
  };

  static bool sets_conditions(std::string_view ptx) { return ptx.find("cudaGraphSetConditional") != ptx.npos; }

  explicit PtxRoutine(std::string_view ptx);
  void run(std::span<const std::byte> parameters, const Machine& machine) const;

  std::vector<Kernel> kernels;  // just one, with no entry

 private:
  using Words = std::vector<std::string>;

  Words parameters_;
  std::vector<Words> instructions_;
};

}  // namespace qd::sim

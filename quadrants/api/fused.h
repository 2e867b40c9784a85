#pragma once

#include "quadrants/api/kernel.h"
#include "quadrants/core/graph/program.h"

namespace qd {

// A graph of whole-array operations, ready to run. It never changes, and any number of threads may run it at once.
class Fused {
 public:
  Fused(std::shared_ptr<Runtime> runtime, const graph::Graph& graph, const graph::Nodes& outputs, std::string name,
        bool fast_math);

  Runtime& runtime() const { return *runtime_; }
  const graph::Program& program() const { return program_; }

  // Where a buffer starts. Its extents and strides are among the host values.
  struct Memory {
    std::byte* data;
    bool on_host;
  };
  // `values` are what the program's host part gave. The caller has set the arguments and the outputs among `buffers`.
  void run(std::span<const uint64_t> values, std::span<Memory> buffers, runtime::Host& host) const;

 private:
  class Run;

  struct Kernels {
    std::unique_ptr<Kernel> whole;
    std::unique_ptr<Kernel> epilogue;
  };

  std::shared_ptr<Runtime> runtime_;
  graph::Program program_;
  std::vector<Kernels> kernels_;  // for each step
};

}  // namespace qd

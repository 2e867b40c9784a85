#include "sweeps.cuh"

static void build(Chain& chain, float* const* arrays, int n) {
  chain.add_sweep(arrays[0], arrays[2], n);
  for (int round = 0; round < kRounds; ++round) {
    chain.add_sweep(arrays[2], arrays[1], n);
    chain.add_sweep(arrays[1], arrays[2], n);
  }
}

extern "C" void graph_row(float* const* arrays, int n) { replay(build, arrays, n); }

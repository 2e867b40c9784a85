static __device__ int rounds_done;

// It leaves the count at 0 for the next launch.
static __global__ void end_round(cudaGraphConditionalHandle again, int rounds) {
  rounds_done = (rounds_done + 1) % rounds;
  cudaGraphSetConditional(again, rounds_done != 0);
}

// This comes second, since it is the last kernel of the file whose instructions are counted.
#include "sweeps.cuh"

static void build(Chain& chain, float* const* arrays, int n) {
  chain.add_sweep(arrays[0], arrays[2], n);
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  cudaGraphConditionalHandleCreate(&loop.conditional.handle, chain.graph, 1, cudaGraphCondAssignDefault);
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node;
#if CUDART_VERSION >= 13000
  if (cudaGraphAddNode(&node, chain.graph, &chain.last, nullptr, 1, &loop) != cudaSuccess) return;
#else
  if (cudaGraphAddNode(&node, chain.graph, &chain.last, 1, &loop) != cudaSuccess) return;
#endif
  Chain body{loop.conditional.phGraph_out[0]};
  body.add_sweep(arrays[2], arrays[1], n);
  body.add_sweep(arrays[1], arrays[2], n);
  body.add(end_round, 1, 1, loop.conditional.handle, kRounds);
}

extern "C" void graph_loop(float* const* arrays, int n) { replay(build, arrays, n); }

// What the two hand-built graphs share. A failed call shows in the harness's cudaGetLastError.
#pragma once

#include <algorithm>

namespace {

constexpr int kBlock = 256;
constexpr int kRounds = 20;

__global__ void sweep(const float* __restrict__ old, float* __restrict__ next, int n) {
  int i = blockIdx.x * kBlock + threadIdx.x;
  if (i < n) next[i] = 0.25f * (old[max(i - 1, 0)] + old[min(i + 1, n - 1)]) + 0.5f * old[i];
}

// Nodes in a row.
struct Chain {
  template <class... Parameters>
  void add(void (*kernel)(Parameters...), int blocks, int threads, Parameters... arguments) {
    void* addresses[] = {&arguments...};
    cudaKernelNodeParams node{reinterpret_cast<void*>(kernel), dim3(blocks), dim3(threads), 0, addresses, nullptr};
    cudaGraphNode_t before = last;
    cudaGraphAddKernelNode(&last, graph, &before, before ? 1 : 0, &node);
  }
  void add_sweep(const float* old, float* next, int n) { add(sweep, (n + kBlock - 1) / kBlock, kBlock, old, next, n); }

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;
};

// The graph is built again only for other arrays, which happens before any timed call.
void replay(void (*build)(Chain&, float* const*, int), float* const* arrays, int n) {
  static cudaGraphExec_t executable = nullptr;
  static float* built_for[3];
  static int built_size = 0;
  if (n != built_size || !std::equal(arrays, arrays + 3, built_for)) {
    if (executable) cudaGraphExecDestroy(executable);
    Chain chain;
    cudaGraphCreate(&chain.graph, 0);
    build(chain, arrays, n);
    cudaGraphInstantiateWithFlags(&executable, chain.graph, 0);
    cudaGraphDestroy(chain.graph);
    std::copy_n(arrays, 3, built_for);
    built_size = n;
  }
  cudaGraphLaunch(executable, nullptr);
}

}  // namespace

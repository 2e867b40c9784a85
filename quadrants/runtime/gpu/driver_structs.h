// The vendors' structs that we fill in, under their own members' names. A test compares each with the headers.
#pragma once

#include <cstdint>

namespace qd::runtime {

// CUDA_KERNEL_NODE_PARAMS_v2
struct CudaKernelNode {
  void* func;
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  void** kernelParams;
  void** extra;
  void* kern;
  void* ctx;
};

// hipKernelNodeParams
struct HipKernelNode {
  unsigned blockDim[3];
  void** extra;
  void* func;
  unsigned gridDim[3];
  void** kernelParams;
  unsigned sharedMemBytes;
};

// CUgraphNodeParams, with its union as `conditional`. All else must be zero.
struct CudaConditionalNode {
  int type;
  int reserved0[3];
  struct {
    uint64_t handle;
    int type;
    unsigned size;
    void** phGraph_out;
    void* ctx;
  } conditional;
  int64_t unused[25];
  int64_t reserved2;
};

}  // namespace qd::runtime

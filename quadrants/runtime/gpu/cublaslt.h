#pragma once

#include "quadrants/runtime/gemm.h"
#include "quadrants/runtime/gpu/gpu_executable.h"

namespace qd::runtime {

// FP8 products through NVIDIA's library, on one device.
class CublasLt {
 public:
  explicit CublasLt(GpuResources& gpu) : gpu_(gpu) {}

  // Returns false, having done nothing, if the library does not take this product.
  bool multiply(const Gemm& gemm, Host& host);

 private:
  bool start(const Matrix& left, const Matrix& right, std::byte* sums);

  GpuResources& gpu_;
  std::shared_ptr<void> handle_;
};

}  // namespace qd::runtime

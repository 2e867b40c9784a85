// What we use of cuBLASLt. Handles and device addresses are `void*`, and enums are `int`.
#pragma once

#include <cstddef>
#include <cstdint>

// clang-format off
#define QD_CUBLASLT_FUNCTIONS(F) \
  F(cublasLtCreate, (void**)) \
  F(cublasLtDestroy, (void*)) \
  F(cublasLtMatmulDescCreate, (void**, int, int)) \
  F(cublasLtMatmulDescDestroy, (void*)) \
  F(cublasLtMatmulDescSetAttribute, (void*, int, const void*, size_t)) \
  F(cublasLtMatrixLayoutCreate, (void**, int, uint64_t, uint64_t, int64_t)) \
  F(cublasLtMatrixLayoutDestroy, (void*)) \
  F(cublasLtMatmul, (void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*, void*, \
                     void*, void*, const void*, void*, size_t, void*))

#define QD_CUBLASLT_CONSTANTS(C) \
  C(CUBLAS_STATUS_SUCCESS, 0) \
  C(CUBLAS_STATUS_EXECUTION_FAILED, 13) \
  C(CUBLAS_OP_T, 1) \
  C(CUBLAS_COMPUTE_32F, 68) \
  C(CUBLASLT_MATMUL_DESC_TRANSA, 3) \
  C(CUDA_R_32F, 0) \
  C(CUDA_R_8F_E4M3, 28) \
  C(CUDA_R_8F_E5M2, 29)
// clang-format on

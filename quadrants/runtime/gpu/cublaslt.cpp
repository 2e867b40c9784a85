#include "quadrants/runtime/gpu/cublaslt.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "quadrants/runtime/gpu/cublaslt_api.h"
#include "quadrants/runtime/gpu/gpu_timing.h"

namespace qd::runtime {
namespace {

#define QD_DEFINE(name, value) constexpr int name = value;
QD_CUBLASLT_CONSTANTS(QD_DEFINE)

constexpr int kFirstFp8Capability = 89;
constexpr int64_t kAlignment = 16;
// What NVIDIA recommends for Hopper.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

struct Library {
#define QD_DECLARE(name, parameters) int(*name) parameters = nullptr;
  QD_CUBLASLT_FUNCTIONS(QD_DECLARE)
};

std::optional<Library> load() {
  const char* chosen = std::getenv("QD_CUBLASLT");
  for (const char* name : chosen ? std::vector{chosen} : std::vector{"libcublasLt.so.13", "libcublasLt.so.12"}) {
    void* opened = *name == '\0' ? nullptr : dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!opened) continue;
    Library library;
    bool is_complete = true;
#define QD_BIND(name, parameters)                                                \
  library.name = reinterpret_cast<decltype(library.name)>(dlsym(opened, #name)); \
  is_complete &= library.name != nullptr;
    QD_CUBLASLT_FUNCTIONS(QD_BIND)
    if (is_complete) return library;
  }
  return std::nullopt;
}

// It is large, so it is loaded only for a product that it can take.
const std::optional<Library>& library() {
  static const std::optional<Library> loaded = load();
  return loaded;
}

// The library's FP8 kernels want the contracted axis fastest in both operands, and everything in whole 16 bytes.
bool suits(const Matrix& m) {
  const bool is_aligned = (reinterpret_cast<uintptr_t>(m.data) | m.columns | m.row_stride) % kAlignment == 0;
  return (m.type == Type::F8E4M3FN || m.type == Type::F8E5M2) && m.rows > 0 && m.columns > 0 && m.column_stride == 1 &&
         m.row_stride >= m.columns && is_aligned;
}

using Descriptor = std::unique_ptr<void, int (*)(void*)>;

// The library is column-major, so it sees each of our row-major matrices transposed.
Descriptor layout_of(const Matrix& m) {
  const int type = m.type == Type::F32 ? CUDA_R_32F : m.type == Type::F8E5M2 ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
  void* layout = nullptr;
  const int status =
      library()->cublasLtMatrixLayoutCreate(&layout, type, m.columns, m.rows, m.row_stride / size_of(m.type));
  return {status == CUBLAS_STATUS_SUCCESS ? layout : nullptr, library()->cublasLtMatrixLayoutDestroy};
}

}  // namespace

// `right` is given transposed.
bool CublasLt::start(const Matrix& left, const Matrix& right, std::byte* sums) {
  const Library& lt = *library();
  if (void* made = nullptr; !handle_ && lt.cublasLtCreate(&made) == CUBLAS_STATUS_SUCCESS) {
    handle_ = {made, [context = gpu_.context](void* handle) {
                 context->clean_up([&] { library()->cublasLtDestroy(handle); });
               }};
  }
  void* made = nullptr;
  if (!handle_ || lt.cublasLtMatmulDescCreate(&made, CUBLAS_COMPUTE_32F, CUDA_R_32F) != CUBLAS_STATUS_SUCCESS)
    return false;
  const Descriptor operation(made, lt.cublasLtMatmulDescDestroy);
  const int32_t transposed = CUBLAS_OP_T;
  if (lt.cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed) !=
      CUBLAS_STATUS_SUCCESS)
    return false;
  const Descriptor a = layout_of(right);
  const Descriptor b = layout_of(left);
  const Descriptor c = layout_of({sums, Type::F32, left.rows, right.rows, right.rows * 4, 4});
  if (!a || !b || !c) return false;

  const Buffer workspace = gpu_.pool->take(kWorkspaceBytes);
  const float one = 1;
  const float zero = 0;
  // With no algorithm given, the library picks one.
  const int status = lt.cublasLtMatmul(handle_.get(), made, &one, right.data, a.get(), left.data, b.get(), &zero, sums,
                                       c.get(), sums, c.get(), nullptr, workspace.get(), kWorkspaceBytes, nullptr);
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) throw DeviceError("cublasLtMatmul failed on the device");
  return status == CUBLAS_STATUS_SUCCESS;
}

bool CublasLt::multiply(const Gemm& gemm, Host& host) {
  const Matrix left = gemm.matrix(gemm.left);
  const Matrix right = gemm.matrix(gemm.right).transposed();
  const bool is_single = std::all_of(gemm.left.view.extents, gemm.left.view.extents + gemm.rank - 2,
                                     [](int64_t extent) { return extent == 1; });
  if (gpu_.context->device.capability < kFirstFp8Capability || !is_single || gemm.left.view.on_host ||
      gemm.right.view.on_host || gemm.type != Type::F32 || !suits(left) || !suits(right) ||
      right.rows % kAlignment != 0 || (left.type == Type::F8E5M2 && right.type == Type::F8E5M2) || !library()) {
    return false;
  }
  Buffer sums;
  bool has_started = false;
  gpu_.stream.submit(&host, [&] {
    sums = gpu_.pool->take(left.rows * right.rows * 4);
    queue_profiled(*gpu_.context, gpu_.stream.handle(), "matrix product",
                   [&] { has_started = start(left, right, sums.get()); });
  });
  if (!has_started) return false;
  std::vector<int64_t> extents(gemm.left.view.extents, gemm.left.view.extents + gemm.rank);
  std::vector<int64_t> strides(gemm.rank, right.rows * 4);
  extents.back() = right.rows;
  strides.back() = 4;
  gemm.finish({sums.get(), extents.data(), strides.data()}, std::vector<int64_t>(gemm.rank).data(), true);
  return true;
}

}  // namespace qd::runtime

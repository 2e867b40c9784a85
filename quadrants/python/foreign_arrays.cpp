#include "quadrants/python/foreign_arrays.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/runtime/errors.h"

namespace qd::python {
namespace {

using dlpack::DeviceType;
using runtime::GpuId;

std::optional<GpuId> gpu_of(dlpack::Device device) {
  switch (device.device_type) {
    case DeviceType::Cpu:
    case DeviceType::CudaHost:
    case DeviceType::RocmHost:
      return std::nullopt;
    case DeviceType::Cuda:
    case DeviceType::CudaManaged:
      return GpuId{GpuVendor::Nvidia, device.device_id};
    case DeviceType::Rocm:
      return GpuId{GpuVendor::Amd, device.device_id};
    default:
      throw ArgumentError(fmt::format("it is on a device of DLPack type {}, which is not the CPU, CUDA or ROCm",
                                      static_cast<int>(device.device_type)));
  }
}

uintptr_t address_of(const dlpack::Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

void check_memory(const dlpack::Tensor& tensor, bool on_gpu) {
  if (tensor.ndim < 0 || (tensor.ndim != 0 && !tensor.shape)) throw ArgumentError("it has no valid shape");
  bool is_empty = false;
  for (const int64_t extent : std::span(tensor.shape, tensor.ndim)) {
    if (extent < 0) throw ArgumentError("it has a negative extent");
    is_empty |= extent == 0;
  }
  if (is_empty) return;
  if (!tensor.data) throw ArgumentError("it has no memory");
  if (const int item = tensor.dtype.bits / 8; on_gpu && item != 0 && address_of(tensor) % item != 0)
    throw ArgumentError(fmt::format("it is on a GPU, at an address that is not a multiple of {} bytes", item));
}

}  // namespace

const ForeignArrays::Entry& ForeignArrays::borrow(const ArrayLibrary& library, PyObject* array, size_t parameter) {
  Entry& entry = *std::construct_at(entries_ + count_++, Loan{}, &library, array, parameter);
  library.borrow(array, entry.loan);
  entry.gpu = gpu_of(entry.loan.tensor.device);
  check_memory(entry.loan.tensor, entry.gpu.has_value());
  return entry;
}

std::pair<Type, std::vector<int64_t>> ForeignArrays::describe(const ArrayLibrary& library, PyObject* array) {
  Entry room{};
  ForeignArrays arrays({&room, 1}, {});
  const dlpack::Tensor& tensor = arrays.borrow(library, array, 0).loan.tensor;
  const auto found = std::find(dlpack::kDataTypes.begin() + 1, dlpack::kDataTypes.end(), tensor.dtype);
  if (tensor.dtype.code == dlpack::kComplex) throw ArgumentError("it has an unsupported type, a complex one");
  if (found == dlpack::kDataTypes.end()) {
    throw ArgumentError(fmt::format("it has an unsupported type, of DLPack code {}, {} bits and {} lanes",
                                    tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes));
  }
  return {static_cast<Type>(found - dlpack::kDataTypes.begin()), {tensor.shape, tensor.shape + tensor.ndim}};
}

bool ForeignArrays::bind(const ArrayLibrary& library, PyObject* array, Type type, int rank, size_t parameter,
                         ArrayView& view) {
  if (!library.may_own(array)) return false;
  const Entry* entry = nullptr;
  // The trace will meet an error again, and can say which parameter it is about.
  try {
    entry = &borrow(library, array, parameter);
  } catch (const ArgumentError&) {
    return false;
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  }
  const dlpack::Tensor& tensor = entry->loan.tensor;
  if (tensor.ndim != rank || tensor.dtype != dlpack::data_type(type)) return false;
  // These are copied, because another thread may reshape a tensor while the kernel runs.
  int64_t* extents = std::exchange(words_, words_ + rank);
  int64_t* strides = std::exchange(words_, words_ + rank);
  uint64_t packed = 1;
  for (int axis = rank; axis-- > 0; packed *= extents[axis]) {
    extents[axis] = tensor.shape[axis];
    // Along an axis with one element, a producer may give any stride.
    const uint64_t stride = tensor.strides && extents[axis] > 1 ? tensor.strides[axis] : packed;
    strides[axis] = static_cast<int64_t>(stride * size_of(type));
  }
  view = {reinterpret_cast<std::byte*>(address_of(tensor)), extents, strides, entry->loan.writable, !entry->gpu};
  return true;
}

void ForeignArrays::launch(Launchable& kernel, std::span<uint64_t> slots, std::span<const ArrayView> arrays,
                           std::span<uint64_t> results, runtime::Host& host) const {
  Runtime& runtime = kernel.runtime();
  for (const Entry& entry : entries())
    entry.library->note_use(entry.array, kernel.signature().arrays[entry.parameter].written);

  const bool must_finish = follow_streams(runtime, host);
  std::vector<runtime::Device*> homes;
  for (const Entry& entry : entries()) {
    if (!entry.gpu || entry.gpu == runtime.gpu()) continue;
    homes.resize(arrays.size());
    homes[entry.parameter] = &runtime.device_of(*entry.gpu);
  }
  if (homes.empty()) {
    kernel.launch(slots, arrays, results, host);
  } else {
    kernel.launch_fetched(homes, slots, arrays, results, host);
  }
  if (must_finish) finish(runtime, host);
}

bool ForeignArrays::follow_streams(Runtime& runtime, runtime::Host& host) const {
  // Otherwise a library whose stream is unknown could read the array, or reuse its memory, while the kernel runs.
  bool must_finish = false;
  for (const Entry& entry : entries()) {
    if (!entry.gpu) continue;
    const bool is_elsewhere = entry.gpu != runtime.gpu();
    if (is_elsewhere) host.before_waiting();
    if (entry.library->tells_its_stream()) {
      runtime.device_of(*entry.gpu).follow(*entry.library, &host);
    } else {
      must_finish |= !is_elsewhere;
    }
  }
  return must_finish;
}

void ForeignArrays::finish(Runtime& runtime, runtime::Host& host) {
  host.before_waiting();
  runtime.device().synchronize();
}

}  // namespace qd::python

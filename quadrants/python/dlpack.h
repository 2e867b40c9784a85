// The part of DLPack's ABI that we use. A test compares it with DLPack's own header, which building does not need.
#pragma once

#include <cstdint>
#include <string_view>

#include "quadrants/core/types.h"

namespace qd::dlpack {

struct Version {
  uint32_t major;
  uint32_t minor;
};

// The first with the 8-bit floats.
inline constexpr Version kVersion{1, 1};

enum class DeviceType : int32_t {  // NOLINT(performance-enum-size)
  Unset = 0,
  Cpu = 1,
  Cuda = 2,
  CudaHost = 3,
  Rocm = 10,
  RocmHost = 11,
  CudaManaged = 13,
};

struct Device {
  DeviceType device_type;
  int32_t device_id;
};

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  friend constexpr bool operator==(const DataType&, const DataType&) = default;
};

struct Tensor {
  void* data;
  Device device;
  int32_t ndim;
  DataType dtype;
  int64_t* shape;
  int64_t* strides;  // in elements; null for row-major order
  uint64_t byte_offset;
};

struct ManagedTensor {
  static constexpr const char* kCapsuleName = "dltensor";

  Tensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(ManagedTensor*);
};

inline constexpr uint64_t kReadOnly = 1;
inline constexpr uint64_t kIsCopied = 2;

struct ManagedTensorVersioned {
  static constexpr const char* kCapsuleName = "dltensor_versioned";

  Version version;
  void* manager_ctx;
  void (*deleter)(ManagedTensorVersioned*);
  uint64_t flags;
  Tensor dl_tensor;
};

struct ExchangeApiHeader {
  Version version;
  ExchangeApiHeader* prev_api;
};

// The functions return 0, or else set a Python error.
struct ExchangeApi {
  static constexpr const char* kCapsuleName = "dlpack_exchange_api";

  ExchangeApiHeader header;
  void* managed_tensor_allocator;
  int (*managed_tensor_from_py_object_no_sync)(void*, ManagedTensorVersioned**);
  void* managed_tensor_to_py_object_no_sync;
  int (*dltensor_from_py_object_no_sync)(void*, Tensor*);  // may be null
  int (*current_work_stream)(DeviceType, int32_t, void**);
};

inline constexpr uint8_t kComplex = 5;

constexpr uint8_t type_code(std::string_view name) {
  if (name == "u1") return 6;
  if (name == "bf16") return 4;
  if (name == "f8e4m3fn") return 10;
  if (name == "f8e4m3fnuz") return 11;
  if (name == "f8e5m2") return 12;
  if (name == "f8e5m2fnuz") return 13;
  return name[0] == 'i' ? 0 : name[0] == 'u' ? 1 : 2;
}

inline constexpr auto kDataTypes = [] {
  std::array<DataType, kTypes.size()> types{};
  for (size_t i = 1; i < types.size(); ++i)
    types[i] = {type_code(kTypes[i].name), static_cast<uint8_t>(8 * size_of(static_cast<Type>(i))), 1};
  return types;
}();

constexpr DataType data_type(Type type) { return kDataTypes[static_cast<size_t>(type)]; }

}  // namespace qd::dlpack

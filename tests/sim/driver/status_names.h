// What the vendors call their statuses.
#pragma once

namespace qd::sim {

struct StatusName {
  int status;
  const char* cuda;  // null where only the other vendor has the status
  const char* hip;
  const char* text;
};

// The statuses that the simulator gives, and others that are worth injecting.
inline constexpr StatusName kStatusNames[] = {
    {0, "CUDA_SUCCESS", "hipSuccess", "no error"},
    {1, "CUDA_ERROR_INVALID_VALUE", "hipErrorInvalidValue", "invalid argument"},
    {2, "CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory", "out of memory"},
    {3, "CUDA_ERROR_NOT_INITIALIZED", "hipErrorNotInitialized", "initialization error"},
    {4, "CUDA_ERROR_DEINITIALIZED", "hipErrorDeinitialized", "driver shutting down"},
    {9, nullptr, "hipErrorInvalidConfiguration", "invalid configuration argument"},
    {34, "CUDA_ERROR_STUB_LIBRARY", nullptr, "CUDA driver is a stub library"},
    {35, nullptr, "hipErrorInsufficientDriver", "driver version is insufficient for runtime version"},
    {46, "CUDA_ERROR_DEVICE_UNAVAILABLE", nullptr, "device is busy or unavailable"},
    {100, "CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice", "no capable device is detected"},
    {101, "CUDA_ERROR_INVALID_DEVICE", "hipErrorInvalidDevice", "invalid device ordinal"},
    {200, "CUDA_ERROR_INVALID_IMAGE", "hipErrorInvalidImage", "device kernel image is invalid"},
    {201, "CUDA_ERROR_INVALID_CONTEXT", "hipErrorInvalidContext", "invalid device context"},
    {209, "CUDA_ERROR_NO_BINARY_FOR_GPU", "hipErrorNoBinaryForGpu",
     "no kernel image is available for execution on the device"},
    {214, "CUDA_ERROR_ECC_UNCORRECTABLE", "hipErrorECCNotCorrectable", "uncorrectable ECC error encountered"},
    {218, "CUDA_ERROR_INVALID_PTX", "hipErrorInvalidKernelFile", "the kernel could not be compiled"},
    {221, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND", nullptr, "PTX JIT compiler library not found"},
    {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", nullptr, "the PTX was compiled with an unsupported toolchain"},
    {304, "CUDA_ERROR_OPERATING_SYSTEM", "hipErrorOperatingSystem", "OS call failed"},
    {400, "CUDA_ERROR_INVALID_HANDLE", "hipErrorInvalidHandle", "invalid resource handle"},
    {500, "CUDA_ERROR_NOT_FOUND", "hipErrorNotFound", "named symbol not found"},
    {600, "CUDA_ERROR_NOT_READY", "hipErrorNotReady", "device not ready"},
    {700, "CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress", "an illegal memory access was encountered"},
    {701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "hipErrorLaunchOutOfResources",
     "too many resources requested for launch"},
    {702, "CUDA_ERROR_LAUNCH_TIMEOUT", "hipErrorLaunchTimeOut", "the launch timed out and was terminated"},
    {709, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "hipErrorContextIsDestroyed", "context is destroyed"},
    {710, "CUDA_ERROR_ASSERT", "hipErrorAssert", "device-side assert triggered"},
    {714, "CUDA_ERROR_HARDWARE_STACK_ERROR", nullptr, "hardware stack error"},
    {715, "CUDA_ERROR_ILLEGAL_INSTRUCTION", nullptr, "an illegal instruction was encountered"},
    {716, "CUDA_ERROR_MISALIGNED_ADDRESS", nullptr, "misaligned address"},
    {719, "CUDA_ERROR_LAUNCH_FAILED", "hipErrorLaunchFailure", "unspecified launch failure"},
    {801, "CUDA_ERROR_NOT_SUPPORTED", "hipErrorNotSupported", "operation not supported"},
    {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", nullptr, "unsupported combination of display driver and CUDA driver"},
    {999, "CUDA_ERROR_UNKNOWN", "hipErrorUnknown", "unknown error"},
};

// Null if the vendor whose column this is lacks the status.
inline const StatusName* find_status(int status, const char* StatusName::* column) {
  for (const StatusName& entry : kStatusNames) {
    if (entry.status == status && entry.*column) return &entry;
  }
  return nullptr;
}

}  // namespace qd::sim

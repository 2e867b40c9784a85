// What we assume of the vendors' headers, which building does not need. A test compares each with them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace qd::runtime {

// Both vendors give these the same number.
inline constexpr int kSuccess = 0;
inline constexpr int kOutOfMemory = 2;
inline constexpr int kDeinitialised = 4;  // the process is ending
inline constexpr int kNoDevice = 100;
inline constexpr int kNotSupported = 801;
inline constexpr uintptr_t kLaunchBufferPointer = 1;
inline constexpr uintptr_t kLaunchBufferSize = 2;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kBlockingStream = 0;  // it and the null stream wait for each other
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr uintptr_t kLegacyStream = 1;  // another name for the null stream

struct VendorConstants {
  int oldest_version;  // in the driver's own numbering
  int multiprocessors;
  int threads_per_multiprocessor;
  int shared_bytes_per_block;  // the most that a kernel can ask for
  unsigned pinned_flags;       // mapped, and coherent with the host
  uintptr_t launch_end;
};

inline constexpr VendorConstants kCuda{.oldest_version = 12000,
                                       .multiprocessors = 16,
                                       .threads_per_multiprocessor = 39,
                                       .shared_bytes_per_block = 97,
                                       .pinned_flags = 0x2,
                                       .launch_end = 0};
inline constexpr int kCudaClockKilohertz = 13;
inline constexpr int kCudaCapabilityMajor = 75;
inline constexpr int kCudaCapabilityMinor = 76;
inline constexpr int kCudaDynamicSharedBytes = 8;  // a function's attribute
inline constexpr int kCudaConditionalVersion = 12040;
inline constexpr int kCudaConditionalNode = 13;
inline constexpr int kCudaIf = 0;
inline constexpr int kCudaWhile = 1;
inline constexpr unsigned kCudaAssignDefault = 1;

inline constexpr VendorConstants kHip{.oldest_version = 50700000,
                                      .multiprocessors = 63,
                                      .threads_per_multiprocessor = 57,
                                      .shared_bytes_per_block = 74,
                                      .pinned_flags = 0x40000002,
                                      .launch_end = 3};
// Of gcnArchName in hipDeviceProp_t, and room for any version of that struct.
inline constexpr size_t kHip5ArchOffset = 396;
inline constexpr size_t kHip6ArchOffset = 1160;
inline constexpr size_t kHipPropertiesRoom = 4096;

}  // namespace qd::runtime

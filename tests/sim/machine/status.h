// The statuses that the simulator gives, and how it carries them to a driver call's result.
#pragma once

#include <string>

namespace qd::sim {

// CUresult and hipError_t agree on each number that both have.
enum class Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidConfiguration = 9,  // HIP only
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidPtx = 218,
  kUnsupportedPtxVersion = 222,  // CUDA only
  kInvalidHandle = 400,
  kNotFound = 500,
  kIllegalAddress = 700,
  kLaunchOutOfResources = 701,
  kLaunchTimeout = 702,
  kContextIsDestroyed = 709,
  kMisalignedAddress = 716,  // CUDA only
  kLaunchFailed = 719,
  kNotSupported = 801,
};

// Thrown to end a driver call. A reason, where there is one, goes to standard error.
struct Error {
  Status status;
  std::string reason;
};

}  // namespace qd::sim

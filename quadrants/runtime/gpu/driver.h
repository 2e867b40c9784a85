#pragma once

#include <string>

#include "quadrants/core/artifact/gpu_target.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/gpu/driver_constants.h"

namespace qd::runtime {

using Status = int;

// A driver call that did not succeed.
class DriverError : public DeviceError {
 public:
  DriverError(Status status, const std::string& message) : DeviceError(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <class Signature>
struct DriverFunction {
  Signature* address = nullptr;
  const char* name = "";
};

// The CUDA Driver API or HIP, loaded at run time.
class Driver {
 public:
  // Loads the library once. Throws a RuntimeError that says what to install if it is missing or too old.
  static const Driver& of(GpuVendor vendor);

  // Throws a DriverError unless the call succeeds.
  template <class Signature, class... Args>
  void call(DriverFunction<Signature> Driver::* function, Args... args) const {
    if (const Status status = (this->*function).address(args...); status != kSuccess)
      fail((this->*function).name, status);
  }

  // Whether it was loaded before a fork. The child has neither the driver's threads nor its mappings, so a call may
  // hang or crash, and so may reading pinned memory.
  bool is_inherited() const;
  void refuse_if_inherited() const;

  bool is_cuda() const { return vendor == GpuVendor::Nvidia; }
  const VendorConstants& constants() const { return is_cuda() ? kCuda : kHip; }

  const GpuVendor vendor;
  size_t hip_arch_offset = kHip5ArchOffset;
#define QD_DRIVER(member, cuda, hip, result, parameters) DriverFunction<result parameters> member;
#include "quadrants/runtime/gpu/driver.def"
#undef QD_DRIVER

 private:
  explicit Driver(GpuVendor vendor);
  [[noreturn]] void fail(const char* function, Status status) const;
};

// What a user without a usable driver should do.
const char* installation_advice(GpuVendor vendor);

}  // namespace qd::runtime

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "quadrants/runtime/gpu/driver.h"
#include "quadrants/runtime/gpu/gpu_info.h"

namespace qd::runtime {

// One GPU, through its primary context, which PyTorch uses too. Whatever is made in it keeps it alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  explicit Context(GpuInfo device);
  Context(const Context&) = delete;
  ~Context();

  // Makes the device current on this thread, and afterwards restores another that was.
  class Scope {
   public:
    explicit Scope(Context& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    Context& context_;
    void* other_context_ = nullptr;
    int other_device_ = -1;
  };

  using Release = DriverFunction<Status(void*)> Driver::*;
  // Calls `release` on the handle once the last copy is gone.
  std::shared_ptr<void> own(void* handle, Release release);
  // The context must be current.
  std::shared_ptr<void> make_event();

  // For destructors, which cannot throw. A failure is tried once more, and kept for throw_deferred().
  void clean_up(const std::function<void()>& calls) noexcept;
  void throw_deferred();

  // From then on, every call of every stream throws `loss()`.
  void lose(std::string_view cause);
  DeviceError loss();

  void* primary() const { return primary_; }

  const GpuInfo device;
  const Driver& driver;
  std::atomic<bool> is_lost = false;
  std::atomic<bool> has_conditional_nodes = device.has_conditional_nodes;

 private:
  void* primary_ = nullptr;
  std::mutex mutex_;
  std::atomic<bool> has_deferred_ = false;
  std::string deferred_;
  std::string loss_;
};

}  // namespace qd::runtime

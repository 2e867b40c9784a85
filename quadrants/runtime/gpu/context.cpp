#include "quadrants/runtime/gpu/context.h"

#include <fmt/format.h>

#include <map>

namespace qd::runtime {

namespace {

// It is never released: making it again would cost each new runtime a few tenths of a second.
void* primary_context(const Driver& driver, int device) {
  static std::mutex mutex;
  static std::map<int, void*> retained;
  const std::scoped_lock lock(mutex);
  void*& context = retained[device];
  if (!context) driver.call(&Driver::cuda_retain_context, &context, device);
  return context;
}

}  // namespace

Context::Context(GpuInfo found) : device(std::move(found)), driver(Driver::of(device.target.vendor)) {
  if (driver.is_cuda()) primary_ = primary_context(driver, device.handle);
}

Context::~Context() {
  if (has_deferred_ && !is_lost) fmt::print(stderr, "[Quadrants] error: {}\n", deferred_);
}

Context::Scope::Scope(Context& context) : context_(context) {
  const Driver& driver = context.driver;
  if (driver.is_cuda()) {
    void* current = nullptr;
    driver.call(&Driver::cuda_context, &current);
    if (current == context.primary_) return;
    driver.call(&Driver::cuda_set_context, context.primary_);
    other_context_ = current;
  } else {
    int current = 0;
    driver.call(&Driver::hip_device, &current);
    if (current == context.device.index) return;
    driver.call(&Driver::hip_set_device, context.device.index);
    other_device_ = current;
  }
}

Context::Scope::~Scope() {
  const Driver& driver = context_.driver;
  if (other_context_) context_.clean_up([&] { driver.call(&Driver::cuda_set_context, other_context_); });
  if (other_device_ >= 0) context_.clean_up([&] { driver.call(&Driver::hip_set_device, other_device_); });
}

std::shared_ptr<void> Context::own(void* handle, Release release) {
  return {handle, [context = shared_from_this(), release](void* released) {
            context->clean_up([&] {
              const Scope scope(*context);
              context->driver.call(release, released);
            });
          }};
}

std::shared_ptr<void> Context::make_event() {
  void* event = nullptr;
  driver.call(&Driver::create_event, &event, kEventWithoutTiming);
  return own(event, &Driver::destroy_event);
}

void Context::clean_up(const std::function<void()>& calls) noexcept {
  // A forked child cannot use the driver, and all that it inherited is still its parent's.
  for (int attempt = 0; attempt < 2 && !driver.is_inherited(); ++attempt) {
    try {
      return calls();
    } catch (const DriverError& error) {
      if (error.status() == kDeinitialised) return;
      const std::scoped_lock lock(mutex_);
      if (!has_deferred_.exchange(true)) deferred_ = error.what();
    }
  }
}

void Context::lose(std::string_view cause) {
  const std::scoped_lock lock(mutex_);
  loss_ = fmt::format("the device is lost {}; only a new process can use it again", cause);
  is_lost = true;
}

DeviceError Context::loss() {
  const std::scoped_lock lock(mutex_);
  return DeviceError{loss_};
}

void Context::throw_deferred() {
  if (!has_deferred_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(mutex_);
  if (has_deferred_.exchange(false)) throw DriverError(kSuccess, "earlier, " + deferred_);
}

}  // namespace qd::runtime

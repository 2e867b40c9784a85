#include "quadrants/runtime/gpu/gpu_timing.h"

namespace qd::runtime {

void queue_between_events(Context& context, void* stream, std::string_view name, const std::function<void()>& enqueue) {
  const auto new_event = [&] {
    void* event = nullptr;
    context.driver.call(&Driver::create_event, &event, 0U);
    return context.own(event, &Driver::destroy_event);
  };
  const std::shared_ptr<void> before = new_event();
  const std::shared_ptr<void> after = new_event();
  context.driver.call(&Driver::record_event, before.get(), stream);
  enqueue();
  context.driver.call(&Driver::record_event, after.get(), stream);
  const auto wait = [context = context.shared_from_this(), before, after]() -> std::optional<double> {
    try {
      const Context::Scope scope(*context);
      float milliseconds = 0;
      context->driver.call(&Driver::finish_event, after.get());
      context->driver.call(&Driver::time_between_events, &milliseconds, before.get(), after.get());
      return milliseconds / 1e3;
    } catch (const DriverError&) {
      return std::nullopt;  // A fault is sticky, so the stream will report it.
    }
  };
  profile::add_queued(name, reinterpret_cast<uint64_t>(stream), wait);
}

}  // namespace qd::runtime

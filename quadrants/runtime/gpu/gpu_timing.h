#pragma once

#include <string_view>

#include "quadrants/runtime/gpu/context.h"
#include "quadrants/runtime/profile.h"

namespace qd::runtime {

void queue_between_events(Context& context, void* stream, std::string_view name, const std::function<void()>& enqueue);

// Calls `enqueue`, and gives the profile the device's time for what that puts on `stream`. The context is current.
template <class Enqueue>
void queue_profiled(Context& context, void* stream, std::string_view name, const Enqueue& enqueue) {
  if (profile::is_on.load(std::memory_order_relaxed)) return queue_between_events(context, stream, name, enqueue);
  enqueue();
}

}  // namespace qd::runtime

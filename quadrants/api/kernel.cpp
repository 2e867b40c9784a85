#include "quadrants/api/kernel.h"

#include <alloca.h>

#include <algorithm>

#include "quadrants/core/ir/parameters.h"

namespace qd {

Kernel::Kernel(std::shared_ptr<Runtime> runtime, ir::Function traced, bool fast_math)
    : runtime_(std::move(runtime)),
      traced_(std::move(traced)),
      fast_math_(fast_math),
      signature_(ir::signature_of(traced_)),
      arrays_(signature_) {}

const Kernel::Variant* Kernel::find(std::span<const Layout> layouts) const {
  const Variant* variant = newest_.load(std::memory_order_acquire);
  while (variant && !std::ranges::equal(variant->layouts, layouts)) variant = variant->older;
  return variant;
}

const Kernel::Variant& Kernel::compile(std::span<const Layout> layouts, runtime::Host& host) {
  host.before_waiting();
  std::unique_lock lock(compiling_);
  if (const Variant* found = find(layouts)) return *found;
  ir::Function function = traced_;
  auto executable = runtime_->device().load(runtime_->compile(function, layouts, fast_math_));
  const Variant& variant = *variants_.emplace_back(
      std::make_unique<Variant>(std::vector(layouts.begin(), layouts.end()), std::move(executable), newest_.load()));
  newest_.store(&variant, std::memory_order_release);
  lock.unlock();
  if (!variant.older) {
    for (const ir::Warning& warning : function.warnings)
      host.warn(warning.message, function.locations[warning.location]);
  }
  return variant;
}

void Kernel::launch(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                    runtime::Host& host) {
  const std::span layouts(static_cast<Layout*>(alloca(arrays.size() * sizeof(Layout))), arrays.size());
  arrays_.bind(arrays, slots, layouts);
  const Variant* variant = find(layouts);
  (variant ? *variant : compile(layouts, host)).executable->launch(slots, results, host);
}

}  // namespace qd

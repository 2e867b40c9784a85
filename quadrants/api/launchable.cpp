#include "quadrants/api/launchable.h"

#include <alloca.h>

#include <algorithm>

#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/fetching.h"
#include "quadrants/runtime/staging.h"

namespace qd {

Launchable::Launchable(std::shared_ptr<Runtime> runtime, Signature signature)
    : runtime_(std::move(runtime)), signature_(std::move(signature)), arrays_(signature_) {}

std::vector<Layout> Launchable::layouts_of(std::span<const ArrayView> arrays, bool on_gpu) const {
  std::vector<uint64_t> slots(signature_.slots);
  std::vector<Layout> layouts(arrays.size());
  arrays_.bind(arrays, slots, layouts);
  if (on_gpu) runtime::ArrayBinder::note_alignment(arrays, layouts);
  return layouts;
}

const Launchable::Variant* Launchable::find(std::span<const Layout> layouts) const {
  const Variant* variant = newest_.load(std::memory_order_acquire);
  while (variant && !std::ranges::equal(variant->layouts, layouts)) variant = variant->older;
  return variant;
}

const Launchable::Variant& Launchable::remember(std::span<const Layout> layouts,
                                                std::shared_ptr<const runtime::Executable> executable) {
  variants_.push_back(
      std::make_unique<Variant>(std::vector(layouts.begin(), layouts.end()), std::move(executable), newest_.load()));
  newest_.store(variants_.back().get(), std::memory_order_release);
  return *variants_.back();
}

const Launchable::Variant* Launchable::bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays,
                                            std::span<Layout> layouts) const {
  arrays_.bind(arrays, slots, layouts);
  if (!runtime_->device().is_host) runtime::ArrayBinder::note_alignment(arrays, layouts);
  return find(layouts);
}

const runtime::Executable* Launchable::prepare(std::span<uint64_t> slots, std::span<const ArrayView> arrays) const {
  const std::span layouts(static_cast<Layout*>(alloca(arrays.size() * sizeof(Layout))), arrays.size());
  const Variant* variant = bind(slots, arrays, layouts);
  return variant ? variant->executable.get() : nullptr;
}

const runtime::Executable& Launchable::bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays,
                                            runtime::Host& host) {
  const std::span layouts(static_cast<Layout*>(alloca(arrays.size() * sizeof(Layout))), arrays.size());
  const Variant* variant = bind(slots, arrays, layouts);
  return *(variant ? *variant : add_variant(layouts, host)).executable;
}

void Launchable::launch_staged(std::span<uint64_t> slots, std::span<const ArrayView> arrays,
                               std::span<uint64_t> results, runtime::Host& host) {
  std::vector<Layout> layouts(arrays.size());
  arrays_.bind(arrays, slots, layouts);
  host.before_waiting();
  const runtime::Staging staging(device_for(host), signature_, arrays, layouts);
  try {
    bind(slots, staging.views(), host).launch(slots, results, host, true);
  } catch (const KernelFailure&) {
    // The arrays are left as they would be on the CPU.
    if (!runtime_->device().is_lost()) staging.copy_back();
    throw;
  }
  staging.copy_back();
}

void Launchable::launch(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                        runtime::Host& host) {
  if (!runtime_->device().is_host && std::ranges::any_of(arrays, &ArrayView::on_host)) {
    launch_staged(slots, arrays, results, host);
  } else {
    bind(slots, arrays, host).launch(slots, results, host, false);
  }
}

void Launchable::launch_fetched(std::span<runtime::Device* const> homes, std::span<uint64_t> slots,
                                std::span<const ArrayView> arrays, std::span<uint64_t> results, runtime::Host& host) {
  host.before_waiting();
  const runtime::Fetching fetching(signature_, arrays, homes);
  try {
    launch(slots, fetching.views(), results, host);
  } catch (const KernelFailure&) {
    fetching.copy_back();
    throw;
  }
  fetching.copy_back();
}

}  // namespace qd

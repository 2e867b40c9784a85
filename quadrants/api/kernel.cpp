#include "quadrants/api/kernel.h"

#include <alloca.h>

#include <algorithm>

#include "quadrants/core/ir/parameters.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/staging.h"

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

Artifact Kernel::compile(ir::Function& function, const std::string& target, std::span<const Layout> layouts,
                         Listing* listing) const {
  CompileOptions options = runtime_->compile_options();
  options.target = target;
  options.fast_math = fast_math_;
  ir::assume_layouts(function, layouts);
  Artifact artifact = qd::compile(function, options, listing);
  artifact.signature = signature_;
  artifact.layouts.assign(layouts.begin(), layouts.end());
  return artifact;
}

Artifact Kernel::compile_for(const std::string& target, std::span<const ArrayView> arrays, Listing* listing) const {
  std::vector<uint64_t> slots(signature_.slots);
  std::vector<Layout> layouts(arrays.size());
  arrays_.bind(arrays, slots, layouts);
  if (gpu_target_named(target)) runtime::ArrayBinder::note_alignment(arrays, layouts);
  ir::Function function = traced_;
  return compile(function, target, layouts, listing);
}

const Kernel::Variant& Kernel::add_variant(std::span<const Layout> layouts, runtime::Host& host) {
  host.before_waiting();
  std::unique_lock lock(compiling_);
  if (const Variant* found = find(layouts)) return *found;
  ir::Function function = traced_;
  auto executable = runtime_->device().load(compile(function, runtime_->compile_options().target, layouts, nullptr));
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

const runtime::Executable& Kernel::bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays,
                                        runtime::Host& host) {
  const std::span layouts(static_cast<Layout*>(alloca(arrays.size() * sizeof(Layout))), arrays.size());
  arrays_.bind(arrays, slots, layouts);
  if (!runtime_->device().is_host) runtime::ArrayBinder::note_alignment(arrays, layouts);
  const Variant* variant = find(layouts);
  return *(variant ? *variant : add_variant(layouts, host)).executable;
}

void Kernel::launch_staged(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                           runtime::Host& host) {
  std::vector<Layout> layouts(arrays.size());
  arrays_.bind(arrays, slots, layouts);
  host.before_waiting();
  const runtime::Staging staging(runtime_->device(), signature_, arrays, layouts);
  try {
    bind(slots, staging.views(), host).launch(slots, results, host, true);
  } catch (const KernelFailure&) {
    // The arrays are left as they would be on the CPU.
    if (!runtime_->device().is_lost()) staging.copy_back();
    throw;
  }
  staging.copy_back();
}

void Kernel::launch(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                    runtime::Host& host) {
  if (!runtime_->device().is_host && std::ranges::any_of(arrays, &ArrayView::on_host)) {
    launch_staged(slots, arrays, results, host);
  } else {
    bind(slots, arrays, host).launch(slots, results, host, false);
  }
}

}  // namespace qd

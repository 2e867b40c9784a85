#include "quadrants/api/kernel.h"

#include <alloca.h>

#include <algorithm>

#include "quadrants/core/ir/parameters.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/fetching.h"
#include "quadrants/runtime/staging.h"

namespace qd {

Kernel::Kernel(std::shared_ptr<Runtime> runtime, ir::Function traced, bool fast_math)
    : runtime_(std::move(runtime)),
      traced_(std::move(traced)),
      options_(runtime_->compile_options()),
      signature_(ir::signature_of(traced_)),
      arrays_(signature_) {
  options_.fast_math = fast_math;
}

const Kernel::Variant* Kernel::find(std::span<const Layout> layouts) const {
  const Variant* variant = newest_.load(std::memory_order_acquire);
  while (variant && !std::ranges::equal(variant->layouts, layouts)) variant = variant->older;
  return variant;
}

Compilation Kernel::start_compiling(const std::string& target, std::span<const Layout> layouts,
                                    bool with_listing) const {
  CompileOptions options = options_;
  options.target = target;
  ir::Function function = traced_;
  ir::assume_layouts(function, layouts);
  return compile_in_background(std::move(function), std::move(options), with_listing);
}

Artifact Kernel::artifact_of(const Compiled& compiled, std::span<const Layout> layouts) const {
  Artifact artifact = compiled.artifact;
  artifact.signature = signature_;
  artifact.layouts.assign(layouts.begin(), layouts.end());
  return artifact;
}

Artifact Kernel::compile_for(const std::string& target, std::span<const ArrayView> arrays, Listing* listing,
                             runtime::Host* host) const {
  std::vector<uint64_t> slots(signature_.slots);
  std::vector<Layout> layouts(arrays.size());
  arrays_.bind(arrays, slots, layouts);
  if (gpu_target_named(target)) runtime::ArrayBinder::note_alignment(arrays, layouts);
  const Compilation compilation = start_compiling(target, layouts, listing != nullptr);
  if (host) wait_for(compilation, *host);
  if (listing) *listing = compilation.get().listing;
  return artifact_of(compilation.get(), layouts);
}

// Returns no compilation if another thread has published the variant meanwhile.
Compilation Kernel::join_or_start(std::span<const Layout> layouts) {
  const ForkDelay delay;
  const std::scoped_lock lock(mutex_);
  if (find(layouts)) return {};
  for (const Pending& each : pending_) {
    if (std::ranges::equal(each.layouts, layouts)) return each.compilation;
  }
  pending_.push_back({{layouts.begin(), layouts.end()}, start_compiling(options_.target, layouts, false)});
  return pending_.back().compilation;
}

// Ends the pending compilation. Takes `executable`, if there is one, unless another thread was first.
void Kernel::publish(std::span<const Layout> layouts, std::unique_ptr<runtime::Executable>& executable) {
  const ForkDelay delay;
  const std::scoped_lock lock(mutex_);
  std::erase_if(pending_, [&](const Pending& each) { return std::ranges::equal(each.layouts, layouts); });
  if (!executable || find(layouts)) return;
  variants_.push_back(
      std::make_unique<Variant>(std::vector(layouts.begin(), layouts.end()), std::move(executable), newest_.load()));
  newest_.store(variants_.back().get(), std::memory_order_release);
}

const Kernel::Variant& Kernel::add_variant(std::span<const Layout> layouts, runtime::Host& host) {
  const Compilation compilation = join_or_start(layouts);
  if (!compilation.valid()) return *find(layouts);
  wait_for(compilation, host);
  std::unique_ptr<runtime::Executable> executable;
  try {
    executable = runtime_->device().load(artifact_of(compilation.get(), layouts));
  } catch (...) {
    publish(layouts, executable);
    throw;
  }
  publish(layouts, executable);
  const Variant& variant = *find(layouts);
  if (!executable && !variant.older) {
    const ir::Function& function = compilation.get().function;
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

void Kernel::launch_fetched(std::span<runtime::Device* const> homes, std::span<uint64_t> slots,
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

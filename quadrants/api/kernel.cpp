#include "quadrants/api/kernel.h"

#include <algorithm>

#include "quadrants/core/ir/parameters.h"

namespace qd {

Kernel::Kernel(std::shared_ptr<Runtime> runtime, ir::Function traced, bool fast_math)
    : Launchable(std::move(runtime), ir::signature_of(traced)),
      traced_(std::move(traced)),
      options_(this->runtime().compile_options()) {
  options_.fast_math = fast_math;
}

Compilation Kernel::start_compiling(CompileOptions options, std::span<const Layout> layouts, bool with_listing) const {
  ir::Function function = traced_;
  ir::assume_layouts(function, layouts);
  return compile_in_background(std::move(function), std::move(options), with_listing);
}

Artifact Kernel::artifact_of(const Compiled& compiled, std::span<const Layout> layouts) const {
  Artifact artifact = compiled.artifact;
  artifact.signature = signature();
  artifact.layouts.assign(layouts.begin(), layouts.end());
  return artifact;
}

Artifact Kernel::compile_for(const std::string& target, std::span<const ArrayView> arrays, Listing* listing,
                             runtime::Host* host) const {
  const std::vector<Layout> layouts = layouts_of(arrays, gpu_target_named(target) != nullptr);
  CompileOptions options = options_;
  options.target = target;
  const Compilation compilation = start_compiling(std::move(options), layouts, listing != nullptr);
  if (host) wait_for(compilation, *host);
  if (listing) *listing = compilation.get().listing;
  return artifact_of(compilation.get(), layouts);
}

Explanation Kernel::explain(std::span<const ArrayView> arrays, runtime::Host& host) const {
  CompileOptions options = options_;
  options.explains = true;
  const Compilation compilation =
      start_compiling(std::move(options), layouts_of(arrays, !runtime().device().is_host), false);
  wait_for(compilation, host);
  return compilation.get().explanation;
}

// Returns no compilation if another thread has published the variant meanwhile.
Compilation Kernel::join_or_start(std::span<const Layout> layouts) {
  const ForkDelay delay;
  const std::scoped_lock lock(mutex_);
  if (find(layouts)) return {};
  for (const Pending& each : pending_) {
    if (std::ranges::equal(each.layouts, layouts)) return each.compilation;
  }
  pending_.push_back({{layouts.begin(), layouts.end()}, start_compiling(options_, layouts, false)});
  return pending_.back().compilation;
}

// Ends the pending compilation. Takes `executable`, if there is one, unless another thread was first.
void Kernel::publish(std::span<const Layout> layouts, std::unique_ptr<runtime::Executable>& executable) {
  const ForkDelay delay;
  const std::scoped_lock lock(mutex_);
  std::erase_if(pending_, [&](const Pending& each) { return std::ranges::equal(each.layouts, layouts); });
  if (executable && !find(layouts)) remember(layouts, std::move(executable));
}

const Kernel::Variant& Kernel::add_variant(std::span<const Layout> layouts, runtime::Host& host) {
  const Compilation compilation = join_or_start(layouts);
  if (!compilation.valid()) return *find(layouts);
  wait_for(compilation, host);
  std::unique_ptr<runtime::Executable> executable;
  try {
    executable = device_for(host).load(artifact_of(compilation.get(), layouts));
  } catch (...) {
    publish(layouts, executable);
    throw;
  }
  publish(layouts, executable);
  const Variant& variant = *find(layouts);
  const Compiled& compiled = compilation.get();
  came_from_cache_ = compiled.is_from_cache;
  if (!executable && !variant.older) {
    for (const ir::Warning& warning : compiled.warnings)
      host.warn(warning.message, compiled.artifact.locations[warning.location]);
  }
  return variant;
}

}  // namespace qd

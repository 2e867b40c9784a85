#include "quadrants/api/exporter.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "quadrants/api/background.h"
#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/core/artifact/serialise.h"
#include "quadrants/core/ir/parameters.h"
#include "quadrants/runtime/cpu/workers.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/packing.h"

namespace qd {
namespace {

constexpr uintptr_t kCacheLine = 64;

std::vector<std::string_view> targets_of(std::string_view name) {
  // The driver compiles PTX for any later GPU.
  if (name == "cuda") return {"sm_75", "sm_80", "sm_90"};
  std::vector<std::string_view> found;
  std::string known;
  const auto consider = [&](std::string_view target, std::string_view family) {
    if (name == target || name == family) found.push_back(target);
    known += fmt::format(" {}", target);
  };
  for (const CpuLevel& level : kCpuLevels) consider(level.name, "cpu");
  for (const GpuTarget& gpu : kGpuTargets) consider(gpu.name, gpu.vendor == GpuVendor::Amd ? "amdgpu" : "cuda");
  if (!found.empty()) return found;
  throw ArgumentError(fmt::format("there is no target '{}'; the targets are cpu cuda amdgpu{}", name, known));
}

// For each array parameter, whether the kernel combines values into a place that no iteration chooses.
std::vector<bool> find_totals(const ir::Function& function) {
  std::vector<bool> by_id(function.arrays.size());
  const auto is_leaf = [&](ir::Value index) { return info(function[index].op).effect == ir::Effect::Leaf; };
  function.walk(function.body, [&](ir::Value value) {
    if (!is_combining(function[value].op) || !std::ranges::all_of(function.indices(value), is_leaf)) return;
    by_id[function[value].imm] = true;
  });
  std::vector<bool> totals;
  for (size_t id = 0; id < by_id.size(); ++id) {
    if (function.arrays[id].space == ir::Space::Argument) totals.push_back(by_id[id]);
  }
  return totals;
}

}  // namespace

std::vector<std::string> expand_targets(std::span<const std::string> names) {
  if (names.empty()) throw ArgumentError("a module needs at least one target");
  std::vector<std::string> targets;
  for (const std::string& name : names) {
    for (const std::string_view target : targets_of(name)) {
      if (std::ranges::count(targets, target) == 0) targets.emplace_back(target);
    }
  }
  return targets;
}

size_t Exporter::add_field(std::string name, const Storage& storage, std::vector<int64_t> origin) {
  std::string contents(aot::count_of(storage.extents) * size_of(storage.type), '\0');
  runtime::read_packed({storage.device().is_host ? nullptr : &storage.device(), storage.buffer.get(), storage.type,
                        storage.extents, storage.strides},
                       reinterpret_cast<std::byte*>(contents.data()));
  if (contents.find_first_not_of('\0') == std::string::npos) contents = std::string();
  origin.resize(storage.extents.size() - storage.element_rank);
  module_.fields.push_back({.name = std::move(name),
                            .type = storage.type,
                            .extents = storage.extents,
                            .strides = storage.strides,
                            .element_rank = static_cast<uint32_t>(storage.element_rank),
                            .origin = std::move(origin),
                            .contents = std::move(contents)});
  storages_.push_back(storage);
  return storages_.size() - 1;
}

aot::Build Exporter::compile(const ir::Function& traced, CompileOptions options, std::vector<aot::Input> inputs,
                             std::span<const aot::Layouts> examples, runtime::Host& host) {
  // These belong to the device that loads the module.
  options.in_order = options.gpu_traps = false;
  aot::Build build{options.target, ir::signature_of(traced), std::move(inputs)};
  const std::vector<aot::Layouts> wanted = aot::layouts_to_export(build.signature, find_totals(traced), examples);
  std::deque<Compilation> running;
  for (size_t started = 0; build.variants.size() < wanted.size(); running.pop_front()) {
    while (started < wanted.size() && std::ssize(running) < runtime::usable_cores()) {
      ir::Function function = traced;
      ir::assume_layouts(function, wanted[started++]);
      running.push_back(compile_in_background(std::move(function), options, false));
    }
    wait_for(running.front(), host);
    const Compiled& compiled = running.front().get();
    // The other variants would warn of overlaps that may never happen.
    for (const ir::Warning& warning : build.variants.empty() ? compiled.warnings : std::vector<ir::Warning>()) {
      const std::vector<Location>& table = compiled.artifact.locations;
      if (warnings_.insert(describe_location(table, warning.location) + warning.message).second) {
        host.warn(warning.message, table[warning.location]);
      }
    }
    Artifact artifact = compiled.artifact;
    artifact.signature = build.signature;
    artifact.layouts = wanted[build.variants.size()];
    build.variants.push_back({artifact.layouts, to_bytes(artifact)});
  }
  return build;
}

void Exporter::add_kernel(aot::Kernel kernel) {
  if (std::ranges::count(module_.kernels, kernel.name, &aot::Kernel::name) != 0) {
    throw ArgumentError(fmt::format("two kernels of the module are named '{}'", kernel.name));
  }
  module_.kernels.push_back(std::move(kernel));
}

// Fields that share an allocation here share one there, at the same distances and with the same alignment.
void Exporter::lay_out_fields() {
  const auto address_of = [&](size_t field) { return reinterpret_cast<uintptr_t>(storages_[field].buffer.get()); };
  std::map<runtime::Buffer, size_t, std::owner_less<>> numbers;
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < storages_.size(); ++i) {
    const auto [entry, is_new] = numbers.try_emplace(storages_[i].buffer, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(i);
  }
  for (const std::vector<size_t>& group : groups) {
    const uintptr_t start = address_of(std::ranges::min(group, {}, address_of)) / kCacheLine * kCacheLine;
    int64_t& size = module_.allocations.emplace_back();
    for (const size_t i : group) {
      aot::Field& field = module_.fields[i];
      field.allocation = module_.allocations.size() - 1;
      field.offset = static_cast<int64_t>(address_of(i) - start);
      size = std::max(size, field.offset + storages_[i].bytes);
    }
  }
}

std::string Exporter::finish() {
  module_.allocations.clear();
  lay_out_fields();
  return aot::to_bytes(module_);
}

}  // namespace qd

#include "quadrants/api/loaded_module.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/core/artifact/variants.h"
#include "quadrants/runtime/gpu/gpu_device.h"
#include "quadrants/runtime/packing.h"

namespace qd {
namespace {

auto blaming(std::string_view label, const auto& read) {
  try {
    return read();
  } catch (const FormatError& error) {
    throw ModuleError(fmt::format("{} {}", label, error.what()));
  }
}

// How well code for the target `name` suits a device whose own is `own`. Zero means that it does not run.
int suitability(std::string_view name, std::string_view own) {
  if (const CpuLevel* device = cpu_level_named(own)) {
    const CpuLevel* level = cpu_level_named(name);
    return level && level->register_bits <= device->register_bits ? level->register_bits : 0;
  }
  const GpuTarget& device = *gpu_target_named(own);
  const GpuTarget* target = gpu_target_named(name);
  if (!target || !runtime::gpu_runs(device, *target)) return 0;
  // The driver is known to read the PTX version of the device's own target, and may lack a later one.
  return 1 + target->capability + (target->ptx_version <= device.ptx_version ? 1000 : 0);
}

template <class Item>
std::string listed(const std::vector<Item>& items, std::string Item::* text) {
  std::string list;
  for (const Item& item : items) list += (list.empty() ? "" : ", ") + item.*text;
  return items.empty() ? "none" : list;
}

template <class Item>
size_t position_of(std::string_view name, const std::vector<Item>& items, std::string_view label, const char* kind) {
  const auto found = std::ranges::find(items, name, &Item::name);
  if (found != items.end()) return found - items.begin();
  throw ArgumentError(fmt::format("{} has no {} '{}'; it has {}", label, kind, name, listed(items, &Item::name)));
}

std::string describe(const auto& array) {
  return fmt::format("{} of shape ({}) and strides ({})", name_of(array.type), fmt::join(array.extents, ", "),
                     fmt::join(array.strides, ", "));
}

bool suits(const SuppliedField& given, const aot::Field& field) {
  bool same = given.type == field.type && given.extents == field.extents;
  for (size_t axis = 0; same && axis < field.extents.size(); ++axis) {
    same = field.extents[axis] == 1 || given.strides[axis] == field.strides[axis];
  }
  return same;
}

class PrecompiledKernel : public Launchable {
 public:
  PrecompiledKernel(std::shared_ptr<Runtime> runtime, std::shared_ptr<const ModuleSource> source,
                    const aot::Build& build)
      : Launchable(std::move(runtime), build.signature), source_(std::move(source)), build_(build) {}

 private:
  const aot::Variant& best_for(std::span<const Layout> layouts) const {
    const aot::Variant* best = nullptr;
    for (const aot::Variant& variant : build_.variants) {
      if (!aot::covers(variant.layouts, layouts)) continue;
      if (!best || aot::assumes_more(variant.layouts, best->layouts)) best = &variant;
    }
    require_well_formed(best != nullptr, "a kernel has no variant for these arrays");
    return *best;
  }

  const Variant& add_variant(std::span<const Layout> layouts, runtime::Host& host) override {
    host.before_waiting();
    const std::scoped_lock lock(mutex_);
    if (const Variant* known = find(layouts)) return *known;
    return remember(layouts, blaming(source_->label, [&] {
                      const aot::Variant& stored = best_for(layouts);
                      auto& executable = loaded_[&stored];
                      if (!executable) executable = device_for(host).load(aot::artifact_of(build_, stored));
                      return executable;
                    }));
  }

  std::shared_ptr<const ModuleSource> source_;
  const aot::Build& build_;
  std::mutex mutex_;
  std::map<const aot::Variant*, std::shared_ptr<const runtime::Executable>> loaded_;
};

}  // namespace

ModuleSource ModuleSource::from_file(const std::filesystem::path& path) {
  const std::string label = fmt::format("'{}'", path.string());
  return from_bytes(blaming(label, [&] { return aot::read_module_file(path); }), label);
}

ModuleSource ModuleSource::from_bytes(std::string_view bytes, std::string label) {
  aot::Module module = blaming(label, [&] { return aot::module_from_bytes(bytes); });
  return {std::move(label), Envelope::version_of(bytes), std::move(module)};
}

LoadedModule::LoadedModule(const std::shared_ptr<Runtime>& runtime, ModuleSource source,
                           std::map<std::string, SuppliedField> supplied)
    : source_(std::make_shared<ModuleSource>(std::move(source))),
      memory_(module().fields.size()),
      storages_(module().fields.size()) {
  const std::string& own = runtime->compile_options().target;
  for (const aot::Kernel& kernel : module().kernels) {
    const auto rating = [&](const aot::Build& build) { return suitability(build.target, own); };
    builds_.push_back(&*std::ranges::max_element(kernel.builds, {}, rating));
    if (rating(*builds_.back()) != 0) continue;
    throw ModuleError(fmt::format("{} has no code that runs on {}: its kernel '{}' is compiled for {}", source_->label,
                                  own, kernel.name, listed(kernel.builds, &aot::Build::target)));
  }
  take_supplied(supplied);
  refuse_overlap();
  allocate_the_rest(runtime);
}

void LoadedModule::take_supplied(std::map<std::string, SuppliedField>& supplied) {
  for (auto& [name, given] : supplied) {
    const size_t number = field_named(name);
    const aot::Field& field = module().fields[number];
    if (!suits(given, field)) {
      throw ArgumentError(fmt::format("the field '{}' needs {}, not {}", name, describe(field), describe(given)));
    }
    memory_[number] = std::move(given.memory);
  }
}

// The code relies on that.
void LoadedModule::refuse_overlap() const {
  Signature all{.slots = 1};
  std::vector<ArrayView> views;
  for (size_t i = 0; i < memory_.size(); ++i) {
    if (!memory_[i]) continue;
    const aot::Field& field = module().fields[i];
    all.arrays.push_back({.name = field.name,
                          .type = field.type,
                          .rank = static_cast<uint32_t>(field.extents.size()),
                          .fixed = true,
                          .accessed = true,
                          .written = true});
    views.push_back(view(i));
  }
  uint64_t slot = 0;
  std::vector<Layout> layouts(views.size());
  runtime::ArrayBinder(all).bind(views, {&slot, 1}, layouts);
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i].alias_of == i) continue;
    throw ArgumentError(fmt::format("the fields '{}' and '{}' cannot share memory",
                                    all.arrays[layouts[i].alias_of].name, all.arrays[i].name));
  }
}

void LoadedModule::allocate_the_rest(const std::shared_ptr<Runtime>& runtime) {
  std::vector<std::optional<Storage>> allocations(module().allocations.size());
  runtime::Device* gpu = runtime->device().is_host ? nullptr : &runtime->device();
  for (size_t i = 0; i < memory_.size(); ++i) {
    aot::Field& field = source_->module.fields[i];
    const std::string contents = std::move(field.contents);
    if (memory_[i]) continue;
    std::optional<Storage>& whole = allocations[field.allocation];
    if (!whole) whole = Storage(runtime, Type::U8, {module().allocations[field.allocation]}, 0, {0});
    memory_[i] =
        storages_[i].emplace(*whole, field.offset, field.type, field.extents, field.strides, field.element_rank).buffer;
    if (contents.empty()) continue;
    runtime::write_packed({gpu, memory_[i].get(), field.type, field.extents, field.strides},
                          reinterpret_cast<const std::byte*>(contents.data()));
  }
}

size_t LoadedModule::kernel_named(std::string_view name) const {
  return position_of(name, module().kernels, source_->label, "kernel");
}

size_t LoadedModule::field_named(std::string_view name) const {
  return position_of(name, module().fields, source_->label, "field");
}

std::shared_ptr<Launchable> LoadedModule::instantiate(size_t kernel, std::shared_ptr<Runtime> runtime) const {
  return std::make_shared<PrecompiledKernel>(std::move(runtime), source_, build(kernel));
}

ArrayView LoadedModule::view(size_t field) const {
  return {memory_[field].get(), module().fields[field].extents.data(), module().fields[field].strides.data()};
}

}  // namespace qd

#include "quadrants/module.h"

#include <fmt/format.h>

#include "quadrants/api/loaded_module.h"
#include "quadrants/embed/state.h"
#include "quadrants/errors.h"

namespace quadrants {

struct detail::ModuleState {
  Device device;
  qd::LoadedModule loaded;
};

namespace {

using detail::Access;

std::map<std::string, qd::SuppliedField> checked(const qd::Runtime& runtime, const Module::Fields& supplied) {
  std::map<std::string, qd::SuppliedField> fields;
  for (const auto& [name, given] : supplied) {
    const detail::BufferState& buffer = *Access::state(given);
    if (!buffer.writable || (buffer.gpu ? buffer.gpu->runtime->gpu() : std::nullopt) != runtime.gpu()) {
      throw ArgumentError(fmt::format("the field '{}' needs a writable buffer in the device's own memory", name));
    }
    fields[name] = {buffer.memory, detail::internal(buffer.element.scalar), buffer.extents, buffer.strides};
  }
  return fields;
}

Module open(const Device& device, const Module::Fields& supplied, const auto& read) {
  return detail::in_public([&] {
    const std::shared_ptr<qd::Runtime>& runtime = Access::state(device)->runtime;
    return Access::make<Module>(std::make_shared<detail::ModuleState>(
        detail::ModuleState{device, qd::LoadedModule(runtime, read(), checked(*runtime, supplied))}));
  });
}

std::vector<std::string> names_of(const auto& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(item.name);
  return names;
}

}  // namespace

Module Module::load(const Device& device, const std::filesystem::path& path, const Fields& supplied) {
  return open(device, supplied, [&] {
    try {
      return qd::ModuleSource::from_file(path);
    } catch (const std::system_error& error) {
      throw ModuleError(error.what());
    }
  });
}

Module Module::from_bytes(const Device& device, std::span<const std::byte> bytes, const Fields& supplied) {
  return open(device, supplied, [&] {
    return qd::ModuleSource::from_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
}

std::vector<std::string> Module::kernel_names() const { return names_of(state_->loaded.module().kernels); }
std::vector<std::string> Module::field_names() const { return names_of(state_->loaded.module().fields); }

Kernel Module::kernel(std::string_view name) const {
  return detail::in_public([&] {
    const qd::LoadedModule& loaded = state_->loaded;
    const size_t number = loaded.kernel_named(name);
    std::vector<qd::ArrayView> fields(loaded.module().fields.size());
    for (size_t i = 0; i < fields.size(); ++i) fields[i] = loaded.view(i);
    return detail::make_kernel(state_->device, loaded.module().kernels[number], loaded.build(number).inputs, fields,
                               [state = state_, number](std::shared_ptr<qd::Runtime> runtime) {
                                 return state->loaded.instantiate(number, std::move(runtime));
                               });
  });
}

const std::string& Module::target_of(std::string_view kernel) const {
  return state_->loaded.build(detail::in_public([&] { return state_->loaded.kernel_named(kernel); })).target;
}

AnyBuffer Module::field(std::string_view name) const {
  const size_t number = detail::in_public([&] { return state_->loaded.field_named(name); });
  const qd::aot::Field& field = state_->loaded.module().fields[number];
  return Access::make<AnyBuffer>(std::make_shared<const detail::BufferState>(
      detail::BufferState{.gpu = state_->device.arch() == Arch::Cpu ? nullptr : Access::state(state_->device),
                          .memory = {state_, state_->loaded.view(number).data},
                          .element = detail::value_type(field.type, std::span(field.extents).last(field.element_rank)),
                          .rank = field.origin.size(),
                          .extents = field.extents,
                          .strides = field.strides}));
}

}  // namespace quadrants

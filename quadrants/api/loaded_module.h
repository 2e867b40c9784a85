// An exported module on a device. Nothing here needs the compiler.
#pragma once

#include <map>

#include "quadrants/api/launchable.h"
#include "quadrants/core/artifact/module.h"
#include "quadrants/runtime/errors.h"

namespace qd {

// A module that cannot be read, or that has no code for the device.
class ModuleError : public RuntimeError {
  using RuntimeError::RuntimeError;
};

// A module as it was read, and what to call it in messages.
struct ModuleSource {
  // These throw a ModuleError, or a std::system_error if the file system refuses.
  static ModuleSource from_file(const std::filesystem::path& path);
  static ModuleSource from_bytes(std::string_view bytes, std::string label = "the module");

  std::string label;
  uint32_t version = 0;
  aot::Module module;
};

// The caller's own memory for a field. It is where the device keeps its memory, and writable.
struct SuppliedField {
  runtime::Buffer memory;
  Type type;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
};

class LoadedModule {
 public:
  // Allocates and fills the fields that are not supplied. Throws an ArgumentError for one that does not suit.
  LoadedModule(const std::shared_ptr<Runtime>& runtime, ModuleSource source,
               std::map<std::string, SuppliedField> supplied);

  const aot::Module& module() const { return source_->module; }
  // These two throw an ArgumentError that lists the names that there are.
  size_t kernel_named(std::string_view name) const;
  size_t field_named(std::string_view name) const;

  // The one that suits the device best.
  const aot::Build& build(size_t kernel) const { return *builds_[kernel]; }
  // `runtime` is this module's, or another on the same device. The result may outlive this.
  std::shared_ptr<Launchable> instantiate(size_t kernel, std::shared_ptr<Runtime> runtime) const;

  ArrayView view(size_t field) const;
  // Empty for a field that was supplied.
  const std::optional<Storage>& storage(size_t field) const { return storages_[field]; }

 private:
  void take_supplied(std::map<std::string, SuppliedField>& supplied);
  void refuse_overlap() const;
  void allocate_the_rest(const std::shared_ptr<Runtime>& runtime);

  std::shared_ptr<ModuleSource> source_;
  std::vector<const aot::Build*> builds_;
  std::vector<runtime::Buffer> memory_;
  std::vector<std::optional<Storage>> storages_;
};

}  // namespace qd

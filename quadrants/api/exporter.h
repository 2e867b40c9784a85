#pragma once

#include <set>

#include "quadrants/api/compiler.h"
#include "quadrants/api/storage.h"
#include "quadrants/core/artifact/module.h"
#include "quadrants/core/artifact/variants.h"

namespace qd {

// Replaces "cpu", "cuda" and "amdgpu" by the targets that they stand for, and drops repeats. Throws an ArgumentError
// if there is no target, or an unknown one.
std::vector<std::string> expand_targets(std::span<const std::string> names);

// Puts a module together.
class Exporter {
 public:
  explicit Exporter(std::string producer) : module_{.producer = std::move(producer)} {}

  // Returns its number. `origin` may be empty. Its elements are saved as they are now, and nothing between them.
  size_t add_field(std::string name, const Storage& storage, std::vector<int64_t> origin);
  // Compiles every variant for `options.target`. `examples` are the layouts that must run at full speed.
  aot::Build compile(const ir::Function& traced, CompileOptions options, std::vector<aot::Input> inputs,
                     std::span<const aot::Layouts> examples, runtime::Host& host);
  // Throws an ArgumentError if its name is taken.
  void add_kernel(aot::Kernel kernel);
  std::string finish();

 private:
  void lay_out_fields();

  aot::Module module_;
  std::vector<Storage> storages_;
  std::set<std::string> warnings_;
};

}  // namespace qd

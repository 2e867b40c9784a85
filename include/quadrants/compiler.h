// Kernels that are written in C++. This header and lang.h need Quadrants::compiler.
#pragma once

#include <filesystem>

#include "quadrants/kernel.h"

namespace quadrants {

struct KernelOptions {
  Type default_float = Type::F32;  // of literals
  Type default_integer = Type::I32;
  bool check_bounds = true;
  bool fast_math = true;
};

namespace detail {
struct DefinitionState;
}

// A kernel that belongs to no device yet.
class QUADRANTS_API Definition {
 public:
  // Calls `body` once, in this thread, and records what it does with quadrants::lang. Throws a CompileError.
  Definition(const std::string& name, const std::function<void()>& body, const KernelOptions& options = {});

  // As in Python, a launch compiles it when it first meets a layout of arrays, and so may throw a CompileError.
  Kernel on(const Device& device) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::DefinitionState> state_;
};

// A target is a name such as "avx2", "sm_90" or "gfx942", or "cpu", "cuda" or "amdgpu" for a set that serves all of
// that kind. No such device has to be present.
QUADRANTS_API std::vector<std::byte> compile_module(const std::vector<Definition>& kernels,
                                                    const std::vector<std::string>& targets = {"cpu"},
                                                    const LogSink& log = {});
QUADRANTS_API void save_module(const std::filesystem::path& path, const std::vector<Definition>& kernels,
                               const std::vector<std::string>& targets = {"cpu"}, const LogSink& log = {});

}  // namespace quadrants

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "quadrants/api/cache_options.h"
#include "quadrants/api/explanation.h"
#include "quadrants/core/artifact/artifact.h"
#include "quadrants/core/ir/function.h"

namespace qd {

struct CompileOptions {
  std::string target;  // a CPU level or a GPU target
  bool fast_math = true;
  int lanes = 0;
  bool in_order = false;
  int gpu_block_size = 128;
  bool gpu_traps = false;

  int threads = 0;  // that one compile may use; 0 is one for each processor
  CacheOptions cache;

  bool verify = false;
  bool explains = false;
  std::vector<std::string> dumped_stages;  // pass names, "trace", "llvm", "asm" or "all"
  // If set, each GPU compile leaves its IR, its final module and its image there, named by the image's SHA-256.
  std::filesystem::path gpu_dump_folder;
};

// A compile's stages as text.
struct Listing {
  std::string ir;
  std::string llvm;
  std::string assembly;
};

// Compiles a traced function, which it leaves in its final form. The artifact's signature and layouts are left to the
// caller. Throws a RuntimeError for an unknown target.
Artifact compile(ir::Function& function, const CompileOptions& options, Listing* listing = nullptr,
                 Explanation* explanation = nullptr);

}  // namespace qd

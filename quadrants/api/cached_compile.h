#pragma once

#include "quadrants/api/compiler.h"

namespace qd {

struct Compiled {
  Artifact artifact;
  std::vector<ir::Warning> warnings;  // at the artifact's locations
  Listing listing;
  Explanation explanation;
  bool is_from_cache = false;
};

// Options that look at a compile need there to be one.
bool uses_cache(const CompileOptions& options);

// Like `compile`, but through the disk cache. The key is all of the function, its layouts and source lines included,
// and every option that bears on the code.
Compiled compile_or_load(ir::Function function, const CompileOptions& options, bool with_listing);

}  // namespace qd

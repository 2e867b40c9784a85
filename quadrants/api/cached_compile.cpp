#include "quadrants/api/cached_compile.h"

#include "quadrants/api/disk_cache.h"
#include "quadrants/api/log.h"
#include "quadrants/core/artifact/serialise.h"
#include "quadrants/core/ir/parameters.h"
#include "quadrants/core/ir/serialise.h"

namespace qd {
namespace {

DiskCache::Key key_of(const ir::Function& function, const CompileOptions& options) {
  // The build stops here until a new option has been given its place.
  const auto& [target, fast_math, lanes, in_order, gpu_block_size, gpu_traps, threads, cache, verify, explains,
               dumped_stages, gpu_dump_folder] = options;
  return DiskCache::Key(encode(std::string_view("artifact"), target, fast_math, lanes, in_order, gpu_block_size,
                               gpu_traps, ir::to_bytes(function)));
}

Compiled compile_now(ir::Function& function, const CompileOptions& options, bool with_listing) {
  Compiled made;
  const Signature signature = ir::signature_of(function);
  made.artifact = compile(function, options, with_listing ? &made.listing : nullptr,
                          options.explains ? &made.explanation : nullptr);
  // A stored artifact must be complete. The caller puts in the real layouts, which the key already covers.
  made.artifact.signature = signature;
  made.artifact.layouts.resize(signature.arrays.size());
  made.warnings = std::move(function.warnings);
  return made;
}

}  // namespace

bool uses_cache(const CompileOptions& options) {
  return !options.cache.folder.empty() && !options.verify && !options.explains && options.dumped_stages.empty() &&
         options.gpu_dump_folder.empty();
}

Compiled compile_or_load(ir::Function function, const CompileOptions& options, bool with_listing) {
  if (with_listing || !uses_cache(options)) return compile_now(function, options, with_listing);
  const DiskCache::Key key = key_of(function, options);
  DiskCache cache(options.cache);
  if (const std::optional<std::string> bytes = cache.load(key)) {
    try {
      Compiled found{.is_from_cache = true};
      std::string_view artifact;
      decode(*bytes, artifact, found.warnings);
      found.artifact = artifact_from_bytes(artifact);
      logger().debug("{}: loaded from the disk cache", function.name);
      return found;
    } catch (const FormatError& error) {
      // The reader has limits that the compiler lacks. What ran once must not fail from then on.
      logger().debug("{}: its entry in the disk cache {}", function.name, error.what());
    }
  }
  Compiled made = compile_now(function, options, false);
  cache.store(key, encode(to_bytes(made.artifact), made.warnings));
  return made;
}

}  // namespace qd

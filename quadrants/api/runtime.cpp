#include "quadrants/api/runtime.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "quadrants/api/log.h"
#include "quadrants/core/ir/parameters.h"
#include "quadrants/core/ir/text.h"
#include "quadrants/core/passes/pipeline.h"
#include "quadrants/runtime/cpu/cpu_device.h"
#include "quadrants/runtime/errors.h"

namespace qd {
namespace {

const CpuLevel& choose_level(const std::string& name) {
  if (name.empty()) return runtime::best_host_level();
  const CpuLevel* level = cpu_level_named(name);
  if (!level) throw RuntimeError(fmt::format("the CPU target must be avx512, avx2 or sse, not '{}'", name));
  if (!runtime::host_supports(*level)) throw RuntimeError(fmt::format("this processor lacks {}", name));
  return *level;
}

}  // namespace

Runtime::Runtime(Options options)
    : options_(std::move(options)),
      cpu_{.level = choose_level(options_.cpu_level),
           .lanes = options_.lanes,
           .in_order = options_.threads == 1,
           .verify = options_.verify},
      device_(runtime::make_cpu_device(options_.threads, options_.random_seed)) {
  if (std::ranges::count(std::array{0, 1, 4, 8, 16, 32}, options_.lanes) == 0) {
    throw RuntimeError(fmt::format("the number of lanes must be 1, 4, 8, 16 or 32, not {}", options_.lanes));
  }
}

bool Runtime::dumps(std::string_view stage) const {
  return std::ranges::any_of(options_.dumped_stages,
                             [&](const std::string& name) { return name == stage || name == "all"; });
}

Artifact Runtime::compile(ir::Function& function, std::span<const Layout> layouts, bool fast_math) const {
  Signature signature = ir::signature_of(function);
  ir::assume_layouts(function, layouts);

  const auto dump = [&](std::string_view stage, std::string_view text) {
    if (dumps(stage)) fmt::print(stderr, "--- {}: {}\n{}", function.name, stage, text);
  };
  const auto observe = [&](std::string_view pass, const ir::Function& after, double seconds) {
    logger().debug("{}: {} took {:.3f} ms and left {} nodes", after.name, pass, seconds * 1e3, after.nodes.size());
    if (dumps(pass)) dump(pass, ir::to_text(after));
  };
  ir::run_pipeline(function, {.verify = options_.verify, .observe = observe});

  codegen::CpuOptions options = cpu_;
  options.fast_math = fast_math;
  if (dumps("llvm") || dumps("asm")) options.dump = dump;
  const auto start = std::chrono::steady_clock::now();
  Artifact artifact = codegen::compile_for_cpu(function, options);
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  logger().debug("{}: code generation took {:.3f} ms and made {} bytes", function.name, elapsed.count(),
                 artifact.image.bytes.size());
  artifact.signature = std::move(signature);
  artifact.layouts.assign(layouts.begin(), layouts.end());
  return artifact;
}

}  // namespace qd

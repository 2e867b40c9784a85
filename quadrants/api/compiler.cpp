#include "quadrants/api/compiler.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "quadrants/api/background.h"
#include "quadrants/api/log.h"
#include "quadrants/api/progress.h"
#include "quadrants/codegen/cpu/compile.h"
#include "quadrants/codegen/gpu/compile.h"
#include "quadrants/codegen/hash.h"
#include "quadrants/core/ir/text.h"
#include "quadrants/core/passes/pipeline.h"
#include "quadrants/runtime/errors.h"

namespace qd {
namespace {

[[noreturn]] void unknown_target(std::string_view name) {
  std::string known;
  for (const CpuLevel& level : kCpuLevels) known += fmt::format(" {}", level.name);
  for (const GpuTarget& target : kGpuTargets) known += fmt::format(" {}", target.name);
  throw ArgumentError(fmt::format("there is no target '{}'; the targets are{}", name, known));
}

// Other processes may be reading a file of the same name.
void save(const std::filesystem::path& path, std::string_view contents) {
  const std::string draft = fmt::format("{}.{}", path.string(), gettid());
  if (!(std::ofstream(draft, std::ios::binary) << contents << std::flush)) throw RuntimeError("cannot write " + draft);
  std::filesystem::rename(draft, path);
}

Artifact generate_for_gpu(const ir::Function& function, codegen::GpuOptions options,
                          const std::filesystem::path& folder, std::string_view traced) {
  if (folder.empty()) return codegen::compile_for_gpu(function, options);
  std::string bitcode;
  options.dump_bitcode = [&](std::string_view bytes) { bitcode = bytes; };
  Artifact artifact = codegen::compile_for_gpu(function, options);
  const std::string image(artifact.image.bytes.begin(), artifact.image.bytes.end());
  const std::string hash = codegen::sha256(image);
  save(folder / (hash + ".bc"), bitcode);
  save(folder / (hash + ".image"), image);
  save(folder / (hash + ".ir"), traced);
  return artifact;
}

}  // namespace

Artifact compile(ir::Function& function, const CompileOptions& options, Listing* listing, Explanation* explanation) {
  const CpuLevel* level = cpu_level_named(options.target);
  const GpuTarget* gpu = gpu_target_named(options.target);
  if (!level && !gpu) unknown_target(options.target);
  Progress progress(runtime::profile::Activity::Compile, function.name);
  const std::string traced = gpu && !options.gpu_dump_folder.empty() ? ir::to_text(function) : "";

  const auto dumps = [&](std::string_view stage) {
    return std::ranges::any_of(options.dumped_stages,
                               [&](const std::string& name) { return name == stage || name == "all"; });
  };
  const auto dump = [&](std::string_view stage, std::string_view text) {
    if (dumps(stage)) fmt::print(stderr, "--- {}: {}\n{}", function.name, stage, text);
    if (listing && stage == "llvm") listing->llvm = text;
    if (listing && stage == "asm") listing->assembly = text;
  };
  const auto observe = [&](std::string_view pass, const ir::Function& after, double seconds) {
    logger().debug("{}: {} took {:.3f} ms and left {} nodes", after.name, pass, seconds * 1e3, after.nodes.size());
    if (explanation && pass != "trace") explanation->stages.push_back({std::string(pass), seconds});
    if (dumps(pass)) dump(pass, ir::to_text(after));
  };
  ir::run_pipeline(function, {.for_lanes = !gpu,
                              .fast_math = options.fast_math,
                              .in_order = options.in_order && !gpu,
                              .verify = options.verify,
                              .observe = observe});
  if (listing) listing->ir = ir::to_text(function);

  codegen::CommonOptions common{.fast_math = options.fast_math, .verify = options.verify};
  if (listing || dumps("llvm") || dumps("asm")) common.dump = dump;
  std::vector<codegen::Remark> remarks;
  if (explanation) common.remarks = &remarks;
  progress.begin_stage("generating code");
  common.for_each = [&](size_t count, const auto& run) {
    progress.begin_stage("generating code", count);
    run_in_parallel(options.threads, count, [&](size_t part) {
      run(part);
      progress.finish_part();
    });
  };
  common.end_stage = [&, start = std::chrono::steady_clock::now()](std::string_view stage) mutable {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> elapsed = now - std::exchange(start, now);
    logger().debug("{}: {} took {:.3f} ms", function.name, stage, elapsed.count() * 1e3);
    if (explanation) explanation->stages.push_back({std::string(stage), elapsed.count()});
  };
  Artifact artifact = gpu ? generate_for_gpu(function, {*gpu, options.gpu_block_size, options.gpu_traps, common},
                                             options.gpu_dump_folder, traced)
                          : codegen::compile_for_cpu(function, {*level, options.lanes, options.in_order, common});
  logger().debug("{}: code generation made {} bytes", function.name, artifact.image.bytes.size());
  if (explanation) {
    explanation->target = options.target;
    explanation->loops = explain_loops(function, remarks, gpu != nullptr);
  }
  return artifact;
}

}  // namespace qd

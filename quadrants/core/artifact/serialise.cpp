#include "quadrants/core/artifact/serialise.h"

#include <algorithm>

#include "quadrants/core/artifact/cpu_level.h"
#include "quadrants/core/artifact/gpu_abi.h"
#include "quadrants/core/artifact/gpu_target.h"

namespace qd {
namespace {

constexpr uint32_t kMaxSlots = 1 << 20;

void all_members(auto& archive, auto& artifact) {
  auto& [name, target, image, launch, gpu_tasks, signature, layouts, frame_bytes, results, sites, locations,
         uses_random, may_run_long] = artifact;
  archive(name, target, image, launch, gpu_tasks, signature, layouts, frame_bytes, results, sites, locations,
          uses_random, may_run_long);
}

bool are_values(std::span<const Type> types) { return std::ranges::count(types, Type::Void) == 0; }

bool can_evaluate(const Formula& formula, size_t index, uint32_t slots) {
  using ir::Op;
  const Formula::Step& step = formula.steps[index];
  if (step.type == Type::Void) return false;
  if (step.op == Op::Const) return true;
  if (step.op == Op::Arg || step.op == Op::Extent) return step.imm < slots;
  if (step.first >= index || step.second >= index) return false;
  const Type operands = formula.steps[step.first].type;
  return step.op == Op::Cast || (ir::accepts(step.op, operands) && ir::result_type(step.op, operands) == step.type);
}

void validate(const GpuTask& task, uint32_t slots) {
  require_well_formed(task.block_size > 0, "a GPU task has no threads");
  require_well_formed(task.slots.size() <= abi::kMaxParameterBytes / 8, "a GPU task has too many parameters");
  for (const uint32_t slot : task.slots) require_well_formed(slot < slots + abi::kGpuSlots, "a slot is out of range");
  const std::vector<Formula::Step>& steps = task.iterations.steps;
  require_well_formed(steps.size() <= Formula::kMaxSteps, "a formula is too long");
  for (size_t i = 0; i < steps.size(); ++i) {
    require_well_formed(can_evaluate(task.iterations, i, slots), "a formula cannot be evaluated");
  }
}

bool can_read(LaunchFlag flag, const Artifact& artifact) {
  if (flag.slot == 0) return flag.offset % 4 == 0 && uint64_t{flag.offset} + 4 <= artifact.frame_bytes;
  return std::ranges::any_of(artifact.signature.arrays, [&](const Signature::Array& array) {
    return array.slot == flag.slot && array.type == Type::I32 && array.rank == 0 && array.accessed;
  });
}

void validate(const LaunchNode& node, size_t entries, const Artifact& artifact) {
  if (node.kind == LaunchNode::Kind::Repeat || node.kind == LaunchNode::Kind::When) {
    require_well_formed(can_read(node.flag, artifact), "a flag is outside the frame and the arguments");
  }
  require_well_formed(node.kind != LaunchNode::Kind::Task || node.entry < entries, "a task is outside the code");
  for (const LaunchNode& child : node.children) validate(child, entries, artifact);
}

void validate_code(const Artifact& artifact) {
  const bool for_cpu = cpu_level_named(artifact.target) != nullptr;
  require_well_formed(for_cpu || gpu_target_named(artifact.target), "a target is unknown");
  const size_t size = artifact.image.bytes.size();
  for (const Image::Import& import : artifact.image.imports) {
    require_well_formed(size >= 8 && import.offset <= size - 8, "an import is outside the code");
  }
  for (const GpuTask& task : artifact.gpu_tasks) validate(task, artifact.signature.slots);
  require_well_formed(artifact.launch.kind != LaunchNode::Kind::Task, "the launch tree is a bare task");
  validate(artifact.launch, for_cpu ? size : artifact.gpu_tasks.size(), artifact);
}

void validate_sites(const Artifact& artifact) {
  for (size_t i = 1; i < artifact.locations.size(); ++i) {
    require_well_formed(artifact.locations[i].caller < i, "a location comes before its caller");
  }
  for (const Site& site : artifact.sites) {
    require_well_formed(site.location == 0 || site.location < artifact.locations.size(), "a location is missing");
    require_well_formed(are_values(site.message.types), "a message shows a value of no type");
  }
}

}  // namespace

void validate(const Signature& signature) {
  require_well_formed(signature.slots >= abi::kFirstArgumentSlot && signature.slots <= kMaxSlots,
                      "the number of slots is out of range");
  const auto require_slots = [&](uint64_t first, uint64_t count, Type type) {
    require_well_formed(first >= abi::kFirstArgumentSlot && first + count <= signature.slots, "a slot is out of range");
    require_well_formed(type != Type::Void, "a parameter has no type");
  };
  for (const Signature::Scalar& scalar : signature.scalars) require_slots(scalar.slot, 1, scalar.type);
  for (const Signature::Array& array : signature.arrays) {
    require_slots(array.slot, array.fixed ? 1 : 1 + 2 * uint64_t{array.rank}, array.type);
    require_well_formed(array.element_rank <= array.rank, "an element has more axes than its array");
  }
  require_well_formed(are_values(signature.results), "a result has no type");
}

void validate(std::span<const Layout> layouts, const Signature& signature) {
  require_well_formed(layouts.size() == signature.arrays.size(), "an array has no layout");
  for (size_t i = 0; i < layouts.size(); ++i) {
    require_well_formed(layouts[i].alias_of <= i, "an array comes before the first of its alias class");
  }
}

void validate(const Artifact& artifact) {
  validate(artifact.signature);
  validate(artifact.layouts, artifact.signature);
  require_well_formed(std::ranges::equal(artifact.results, artifact.signature.results, {}, &Artifact::Result::type),
                      "the results are not those of the signature");
  for (const Artifact::Result& result : artifact.results) {
    require_well_formed(result.frame_offset + size_of(result.type) <= artifact.frame_bytes,
                        "a result is outside the frame");
  }
  validate_code(artifact);
  validate_sites(artifact);
}

std::string to_bytes(const Artifact& artifact) {
  Writer writer;
  all_members(writer, artifact);
  return writer.take();
}

Artifact artifact_from_bytes(std::string_view bytes) {
  Artifact artifact;
  Reader reader(bytes);
  all_members(reader, artifact);
  reader.expect_end();
  validate(artifact);
  return artifact;
}

}  // namespace qd

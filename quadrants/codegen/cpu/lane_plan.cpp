#include "quadrants/codegen/cpu/lane_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

using ir::Op;
using ir::Usage;

// Well inside the smallest thread stack.
constexpr int64_t kMaxLocalBytes = 1 << 20;

constexpr int64_t kMaxDoubledNodes = 200;
constexpr int64_t kMaxScalarTailNodes = 24;
constexpr int64_t kMaxCopiedNodes = 150;

int natural_lanes(const ir::Function& function, ir::Value loop, const ir::Cost& cost, const CpuLevel& level) {
  int64_t narrow = 0;
  int64_t wide = 0;
  function.walk(function.region(loop), [&](ir::Value value) {
    const Type type = function.type_of(value);
    if (type != Type::Void && type != Type::U1) ++(bits_of(type) == 64 ? wide : narrow);
  });
  int lanes = level.register_bits / (wide > narrow ? 64 : 32);
  // An inner loop usually waits on its own previous round. Two registers for each value give two independent chains.
  if (cost.has_loops && cost.nodes <= kMaxDoubledNodes) lanes *= 2;
  const auto row = function.trip_count(loop, function.region(loop).params.size() - 1);
  if (row && *row < lanes) lanes = *row <= 2 ? 1 : static_cast<int>(std::bit_ceil(static_cast<uint64_t>(*row)));
  return lanes == 2 ? 4 : lanes;
}

}  // namespace

int64_t local_bytes(const ir::Function& function, const ir::Region& region) {
  std::set<ir::ArrayId> seen;
  int64_t bytes = 0;
  function.walk(region, [&](ir::Value value) {
    if (function[value].op != Op::Declare || !seen.insert(function[value].imm).second) return;
    bytes += function.array_of(value).element_count() * size_of(function.array_of(value).type);
    if (bytes <= kMaxLocalBytes) return;
    throw CompileError(CompileError::Kind::Other,
                       fmt::format("{}local vectors and matrices that are indexed at run time take more than {} bytes",
                                   describe_location(function.locations, function[value].location), kMaxLocalBytes));
  });
  return bytes;
}

LanePlan plan_lanes(const ir::Function& function, ir::Value parallel, std::span<const uint32_t> uses,
                    const CpuOptions& options) {
  const ir::Region& body = function.region(parallel);
  LanePlan plan{.cost = ir::cost_of(function, body)};
  plan.lanes = options.lanes != 0 ? options.lanes : natural_lanes(function, parallel, plan.cost, options.level);

  // Lockstep lanes would interleave the lines of different iterations.
  bool prints = false;
  function.walk(body, [&](ir::Value value) { prints |= function[value].op == Op::Print; });
  if (local_bytes(function, body) * plan.lanes > kMaxLocalBytes || prints ||
      iterations_may_wait(function, parallel, uses)) {
    plan.lanes = 1;
  }

  plan.accumulator_lanes = plan.lanes;
  for (const auto& [alias_class, usage] : memory_usage(function, parallel, uses)) {
    plan.in_order |= usage == Usage::Overlapped || (usage == Usage::Contended && options.in_order);
  }
  if (plan.in_order) plan.lanes = 1;

  if (plan.lanes > 1 &&
      (plan.cost.has_loops || plan.cost.nodes > kMaxScalarTailNodes || plan.cost.cycles > kMaxScalarTailNodes)) {
    plan.tail = plan.cost.nodes <= kMaxCopiedNodes ? LanePlan::Tail::Masked : LanePlan::Tail::Merged;
  }
  return plan;
}

}  // namespace qd::codegen

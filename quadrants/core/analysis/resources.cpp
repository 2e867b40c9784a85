#include "quadrants/core/analysis/resources.h"

#include <fmt/format.h>

#include <set>

namespace qd::ir {
namespace {

bool mark_barriers(const Function& function, const Region& region, std::vector<bool>& marks) {
  bool found = false;
  for (const Value value : region.nodes) {
    if (function.is_control(value)) {
      for (const Region& inner : function.control(value).regions) {
        if (mark_barriers(function, inner, marks)) marks[value] = true;
      }
    }
    found |= marks[value] || is_collective(function[value].op);
  }
  return found;
}

}  // namespace

int64_t local_bytes(const Function& function, const Region& region, int64_t limit) {
  std::set<ArrayId> seen;
  int64_t bytes = 0;
  function.walk(region, [&](Value value) {
    if (function[value].op != Op::Declare || !seen.insert(function[value].imm).second) return;
    bytes += function.array_of(value).packed_bytes();
    if (bytes <= limit) return;
    refuse(function, function[value], CompileError::Kind::Other,
           fmt::format("local vectors and matrices that are indexed at run time take more than {} bytes", limit));
  });
  return bytes;
}

Value first_block_operation(const Function& function, const Region& region) {
  Value first = kNoValue;
  function.walk(region, [&](Value value) {
    const Op op = function[value].op;
    const bool shares = is_access(op) && function.array_of(value).space == Space::Shared;
    if (first == kNoValue && (shares || is_block_operation(op))) first = value;
  });
  return first;
}

std::vector<bool> controls_with_barriers(const Function& function) {
  std::vector<bool> marks(function.nodes.size());
  mark_barriers(function, function.body, marks);
  return marks;
}

void refuse(const Declarations& function, const Node& node, CompileError::Kind kind, std::string_view reason) {
  throw CompileError(kind, fmt::format("\n{}{}", describe_location(function.locations, node.location), reason));
}

}  // namespace qd::ir

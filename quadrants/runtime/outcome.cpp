#include "quadrants/runtime/outcome.h"

#include <cstring>

namespace qd::runtime {

KernelFailure failure_at(const Artifact& artifact, uint32_t site, const uint64_t* words) {
  const Site& at = artifact.sites[site];
  return {at.kind, "\n" + describe_location(artifact.locations, at.location) +
                       at.message.render({words, at.message.types.size()})};
}

void copy_results(const Artifact& artifact, const std::byte* frame, std::span<uint64_t> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = 0;
    std::memcpy(&results[i], frame + artifact.results[i].frame_offset, size_of(artifact.results[i].type));
  }
}

}  // namespace qd::runtime

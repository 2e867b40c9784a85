// How a launch ends, on any device.
#pragma once

#include "quadrants/core/artifact/artifact.h"
#include "quadrants/runtime/errors.h"

namespace qd::runtime {

// `words` are the values of the site's message.
KernelFailure failure_at(const Artifact& artifact, uint32_t site, const uint64_t* words);

// Writes one word for each result. `frame` is on the host.
void copy_results(const Artifact& artifact, const std::byte* frame, std::span<uint64_t> results);

}  // namespace qd::runtime

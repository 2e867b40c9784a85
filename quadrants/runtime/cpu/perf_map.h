// Names for Linux's `perf`, which looks up code that no file backs in /tmp/perf-PID.map.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace qd::runtime {

// Names `code` if the process runs under `perf record`, or if QD_PERF_MAP is 1. Returns whether it did. The map cannot
// take a name back, so the addresses must then never be used again.
bool name_for_perf(std::span<const std::byte> code, std::string_view name);

}  // namespace qd::runtime

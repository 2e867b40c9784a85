#pragma once

#include <spdlog/logger.h>

namespace qd {

// Writes to standard error. It is not in spdlog's registry, which belongs to the embedding program.
spdlog::logger& logger();

}  // namespace qd

#include "quadrants/api/log.h"

#include <spdlog/sinks/stdout_sinks.h>

namespace qd {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("Quadrants", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("[%n] %l: %v");
    return made;
  }();
  return instance;
}

}  // namespace qd

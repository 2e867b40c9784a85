#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>

namespace qd {

// Empty if the environment names no home.
inline std::filesystem::path default_cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return std::filesystem::path(value ? value : "");
  };
  if (auto chosen = variable("QD_OFFLINE_CACHE_FILE_PATH"); !chosen.empty()) return chosen;
  if (const auto caches = variable("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "quadrants";
  const auto home = variable("HOME");
  return home.is_absolute() ? home / ".cache/quadrants" : std::filesystem::path();
}

struct CacheOptions {
  std::filesystem::path folder = default_cache_folder();  // an empty one turns the cache off
  uint64_t max_bytes = uint64_t{100} << 20;
};

}  // namespace qd

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace qd {

// An instruction set that CPU code is generated for. Each includes those before it.
struct CpuLevel {
  std::string_view name;
  std::string_view llvm_cpu;
  std::string_view sleef_suffix;
  int register_bits;
  bool has_fma;
  bool has_gather;
  bool has_mask_registers;
  bool has_f16c;
};

inline constexpr std::array<CpuLevel, 3> kCpuLevels{{
    {"sse", "x86-64-v2", "sse4", 128, false, false, false, false},
    {"avx2", "x86-64-v3", "avx2", 256, true, true, false, true},
    {"avx512", "x86-64-v4", "avx512f", 512, true, true, true, true},
}};

constexpr const CpuLevel* cpu_level_named(std::string_view name) {
  for (const CpuLevel& level : kCpuLevels) {
    if (level.name == name) return &level;
  }
  return nullptr;
}

}  // namespace qd

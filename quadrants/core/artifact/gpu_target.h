#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace qd {

enum class GpuVendor : uint8_t { Nvidia, Amd };

// A GPU that code is generated for. PTX also runs on any later NVIDIA GPU, and a code object only on its own.
struct GpuTarget {
  std::string_view name;
  GpuVendor vendor;
  int capability = 0;  // NVIDIA's compute capability, times ten
  int ptx_version = 0;
};

inline constexpr auto kGpuTargets = std::to_array<GpuTarget>({
    {"sm_75", GpuVendor::Nvidia, 75, 80},
    {"sm_80", GpuVendor::Nvidia, 80, 80},
    {"sm_86", GpuVendor::Nvidia, 86, 80},
    {"sm_87", GpuVendor::Nvidia, 87, 80},
    {"sm_89", GpuVendor::Nvidia, 89, 81},
    {"sm_90", GpuVendor::Nvidia, 90, 80},
    {"sm_100", GpuVendor::Nvidia, 100, 87},
    {"sm_103", GpuVendor::Nvidia, 103, 88},
    {"sm_120", GpuVendor::Nvidia, 120, 87},
    {"gfx90a", GpuVendor::Amd},
    {"gfx942", GpuVendor::Amd},
    {"gfx950", GpuVendor::Amd},
    {"gfx1100", GpuVendor::Amd},
    {"gfx1101", GpuVendor::Amd},
    {"gfx1102", GpuVendor::Amd},
    {"gfx1200", GpuVendor::Amd},
    {"gfx1201", GpuVendor::Amd},
});

constexpr const GpuTarget* gpu_target_named(std::string_view name) {
  for (const GpuTarget& target : kGpuTargets) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

}  // namespace qd

// The limits of a simulated device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace qd::sim {

enum class Vendor { kCuda, kAmd };

inline constexpr uint32_t kMultiprocessors = 4;
inline constexpr uint32_t kMaxBlockThreads = 1024;
inline constexpr uint32_t kMaxGridBlocks = 0x7fffffff;
inline constexpr uint32_t kMaxParameterBytes = 4096;

struct Hardware {
  // Takes a name such as "sm_90" or "gfx942", the latter with or without feature suffixes.
  static std::optional<Hardware> named(Vendor vendor, std::string_view arch);

  // How many blocks of this shape the whole device holds at once.
  uint32_t resident_blocks(uint32_t threads, uint32_t shared_bytes) const;

  Vendor vendor;
  std::string arch;
  uint32_t model;  // the compute capability times ten, or EF_AMDGPU_MACH
  uint32_t lanes;
  uint32_t permute_lanes;  // before gfx12, RDNA's ds_bpermute treats each half of a wave on its own
  uint32_t threads_per_multiprocessor;
  uint32_t blocks_per_multiprocessor;
  uint32_t default_shared_bytes;
  uint32_t max_shared_bytes;
  bool atomic_add_flushes;  // whether an f32 atomic add to global memory flushes subnormals
};

}  // namespace qd::sim

#include "machine/hardware.h"

#include <algorithm>
#include <charconv>

namespace qd::sim {
namespace {

constexpr uint32_t kKiB = 1024;

std::optional<Hardware> nvidia(std::string_view arch) {
  if (!arch.starts_with("sm_")) return std::nullopt;
  uint32_t model = 0;
  const char* end = arch.data() + arch.size();
  if (std::from_chars(arch.data() + 3, end, model).ptr != end || model < 30) return std::nullopt;
  const auto with = [&](uint32_t threads, uint32_t blocks, uint32_t shared_kib) {
    return Hardware{.vendor = Vendor::kCuda,
                    .arch = std::string(arch),
                    .model = model,
                    .lanes = 32,
                    .permute_lanes = 32,
                    .threads_per_multiprocessor = threads,
                    .blocks_per_multiprocessor = blocks,
                    .default_shared_bytes = 48 * kKiB,
                    .max_shared_bytes = shared_kib * kKiB,
                    .atomic_add_flushes = true};
  };
  if (model < 70) return with(2048, 32, 48);
  if (model < 75) return with(2048, 32, 96);
  if (model < 80) return with(1024, 16, 64);
  if (model == 80) return with(2048, 32, 163);
  if (model < 89) return with(1536, 16, 99);
  if (model == 89 || model >= 120) return with(1536, 24, 99);
  return with(2048, 32, 227);
}

std::optional<Hardware> amd(std::string_view arch) {
  struct Processor {
    std::string_view name;
    uint32_t machine;
    std::string_view features;
  };
  static constexpr std::string_view kInstinct = ":sramecc+:xnack-";
  static constexpr Processor kProcessors[] = {
      {"gfx906", 0x2f, kInstinct}, {"gfx908", 0x30, kInstinct}, {"gfx90a", 0x3f, kInstinct},
      {"gfx942", 0x4c, kInstinct}, {"gfx950", 0x4f, kInstinct}, {"gfx1030", 0x36, ""},
      {"gfx1100", 0x41, ""},       {"gfx1101", 0x46, ""},       {"gfx1102", 0x47, ""},
      {"gfx1200", 0x48, ""},       {"gfx1201", 0x4e, ""}};
  const std::string_view name = arch.substr(0, arch.find(':'));
  for (const Processor& processor : kProcessors) {
    if (processor.name != name) continue;
    return Hardware{.vendor = Vendor::kAmd,
                    .arch = std::string(arch).append(name == arch ? processor.features : ""),
                    .model = processor.machine,
                    .lanes = 64,
                    .permute_lanes = name.starts_with("gfx10") || name.starts_with("gfx11") ? 32U : 64U,
                    .threads_per_multiprocessor = 2048,
                    .blocks_per_multiprocessor = 32,
                    .default_shared_bytes = 64 * kKiB,
                    .max_shared_bytes = 64 * kKiB,
                    .atomic_add_flushes = name == "gfx90a" || name == "gfx908"};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Hardware> Hardware::named(Vendor vendor, std::string_view arch) {
  return vendor == Vendor::kCuda ? nvidia(arch) : amd(arch);
}

uint32_t Hardware::resident_blocks(uint32_t threads, uint32_t shared_bytes) const {
  const uint32_t occupied = (threads + lanes - 1) / lanes * lanes;
  uint32_t blocks = std::min(blocks_per_multiprocessor, threads_per_multiprocessor / occupied);
  if (shared_bytes != 0) blocks = std::min(blocks, max_shared_bytes / shared_bytes);
  return kMultiprocessors * std::max(blocks, 1U);
}

}  // namespace qd::sim

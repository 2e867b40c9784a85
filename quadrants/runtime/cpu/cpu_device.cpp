#include "quadrants/runtime/cpu/cpu_device.h"

#include <alloca.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "quadrants/runtime/cpu/cpu_gemm.h"
#include "quadrants/runtime/cpu/cpu_launch.h"
#include "quadrants/runtime/cpu/loaded_image.h"
#include "quadrants/runtime/cpu/memory.h"
#include "quadrants/runtime/cpu/thread_pool.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/outcome.h"
#include "quadrants/runtime/profile.h"

namespace qd::runtime {
namespace {

constexpr size_t kMaxStackFrame = 4096;
// Letting the host interrupt costs as much as this many tiny rounds.
constexpr uint64_t kUnwatchedRounds = 64;

class CpuDevice : public Device {
 public:
  CpuDevice(int threads, uint64_t random_seed) : Device(random_seed, true), pool(threads) {}

  Buffer allocate(size_t bytes, Contents contents) override {
    return contents == Contents::Zeros ? allocate_zeroed(bytes) : allocate_temporary(bytes);
  }
  void clear(std::byte* data, size_t bytes) override { std::memset(data, 0, bytes); }
  void copy(std::byte* to, const std::byte* from, size_t bytes, Direction /*direction*/) override {
    std::memmove(to, from, bytes);
  }
  std::unique_ptr<Executable> load(Artifact artifact) override;
  bool multiply(const Gemm& gemm, Host& host) override {
    const profile::Span span(profile::Activity::Launch, "matrix product");
    multiply_on_cpu(gemm, pool, host);
    return true;
  }

  ThreadPool pool;
};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(CpuDevice& device, Artifact artifact)
      : device_(device), artifact_(std::move(artifact)), image_(std::exchange(artifact_.image, {}), artifact_.name) {}

  void launch(std::span<uint64_t> arguments, std::span<uint64_t> results, Host& host, bool /*wait*/) const override {
    const profile::Span span(profile::Activity::Launch, artifact_.name);
    if (artifact_.uses_random) arguments[abi::kRandomKeySlot] = device_.next_random_key();
    const Buffer heap_frame = artifact_.frame_bytes > kMaxStackFrame ? allocate_zeroed(artifact_.frame_bytes) : nullptr;
    CpuLaunch launch(artifact_, device_.pool, host);
    launch.arguments = arguments.data();
    launch.frame = heap_frame ? heap_frame.get() : static_cast<std::byte*>(alloca(artifact_.frame_bytes));
    if (artifact_.may_run_long) launch.expect_long_run();
    run(artifact_.launch, launch);
    launch.finish();
    if (!results.empty()) copy_results(artifact_, launch.frame, results);
  }

 private:
  void run(const LaunchNode& node, CpuLaunch& launch) const {
    if (node.kind == LaunchNode::Kind::When && !holds(node.flag, launch)) return;
    for (uint64_t round = 1;; ++round) {
      for (const LaunchNode& child : node.children) {
        if (launch.stopped()) return;
        child.kind == LaunchNode::Kind::Task ? image_.task(child.entry)(&launch) : run(child, launch);
      }
      if (node.kind != LaunchNode::Kind::Repeat || launch.stopped() || !holds(node.flag, launch)) return;
      if (round == kUnwatchedRounds) launch.expect_long_run();
    }
  }

  static bool holds(LaunchFlag flag, const CpuLaunch& launch) {
    int32_t value = 0;
    std::memcpy(&value, address_of(flag, launch.arguments, launch.frame), sizeof(value));
    return value != 0;
  }

  CpuDevice& device_;
  Artifact artifact_;
  LoadedImage image_;
};

std::unique_ptr<Executable> CpuDevice::load(Artifact artifact) {
  const CpuLevel* level = cpu_level_named(artifact.target);
  if (!level || !host_supports(*level)) {
    throw RuntimeError(
        fmt::format("'{}' is compiled for {}, which this processor lacks", artifact.name, artifact.target));
  }
  return std::make_unique<CpuExecutable>(*this, std::move(artifact));
}

}  // namespace

bool host_supports(const CpuLevel& level) {
  if (level.register_bits == 512) return __builtin_cpu_supports("x86-64-v4");
  return level.register_bits == 256 ? __builtin_cpu_supports("x86-64-v3") : __builtin_cpu_supports("x86-64-v2");
}

const CpuLevel& best_host_level() {
  const auto best = std::find_if(kCpuLevels.rbegin(), kCpuLevels.rend(), host_supports);
  if (best == kCpuLevels.rend()) throw RuntimeError("Quadrants needs a processor with SSE 4.2");
  return *best;
}

std::unique_ptr<Device> make_cpu_device(int threads, uint64_t random_seed) {
  return std::make_unique<CpuDevice>(threads, random_seed);
}

}  // namespace qd::runtime

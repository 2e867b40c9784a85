// The runtime with no compiler: the artifact is a few bytes of x86 that jump to tasks written in C++.
#include <cstring>
#include <numeric>

#include "quadrants/core/artifact/abi.h"
#include "quadrants/runtime/cpu/cpu_device.h"
#include "quadrants/runtime/errors.h"
#include "support.h"

namespace qd::test {
namespace {

enum Slot : uint8_t { kFirstTask = abi::kFirstArgumentSlot, kSecondTask, kData, kCount, kSlots };
enum SiteNumber : uint8_t { kPrintSite, kNegativeSite };

// The image's import slots, once the loader has filled them.
struct Imports {
  void (*parallel_for)(abi::Launch*, const abi::ParallelLoop*);
  void (*report)(abi::Launch*, uint32_t site, const uint64_t* values);
};
using TestTask = void (*)(abi::Launch*, const Imports*);

Artifact make_artifact() {
  // Each entry calls the TestTask whose address is in its argument slot.
  // clang-format off
  std::vector<uint8_t> bytes{
      0x48, 0x8B, 0x07,                    //  0: mov rax, [rdi]       launch->arguments
      0x48, 0x8D, 0x35, 22, 0, 0, 0,       //  3: lea rsi, [rip + 22]  the imports, at 32
      0xFF, 0x60, 8 * kFirstTask,          // 10: jmp [rax + 8 * slot]
      0x48, 0x8B, 0x07,                    // 13: mov rax, [rdi]
      0x48, 0x8D, 0x35, 9, 0, 0, 0,        // 16: lea rsi, [rip + 9]
      0xFF, 0x60, 8 * kSecondTask,         // 23: jmp [rax + 8 * slot]
  };
  // clang-format on
  static_assert(offsetof(abi::Launch, arguments) == 0);
  bytes.resize(32 + sizeof(Imports));
  using Kind = LaunchNode::Kind;
  return {.name = "sum",
          .target = "sse",
          .image = {bytes, {{abi::kParallelFor, 32}, {abi::kReport, 40}}},
          .launch = {.children = {{Kind::Task, 0}, {Kind::Task, 13}}},
          .signature = {.slots = kSlots},
          .frame_bytes = 16,
          .results = {{Type::I64, 0}, {Type::U8, 8}},
          .sites = {{SiteKind::Print, {"total {}\n", {Type::I64}}},
                    {SiteKind::Assertion, {"element {} is {}", {Type::I64, Type::I32}}, 1}},
          .locations = {{}, {"model.py", 12, "sum", "assert x[i] >= 0"}}};
}

// A chunk gets only the launch, as generated code reaches its imports by relative address.
const Imports* chunk_imports = nullptr;

void sum_chunk(abi::Launch* launch, int64_t begin, int64_t end, std::byte* const* outputs, abi::Sharing) {
  const auto* data = reinterpret_cast<const int32_t*>(launch->arguments[kData]);
  int64_t sum = 0;
  for (int64_t i = begin; i < end; ++i) {
    if (data[i] < 0) {
      const std::array values{static_cast<uint64_t>(i), static_cast<uint64_t>(data[i])};
      chunk_imports->report(launch, kNegativeSite, values.data());
      return;
    }
    sum += data[i];
  }
  std::memcpy(outputs[0], &sum, sizeof(sum));
}

constexpr int64_t kStart = 1000;

void sum_task(abi::Launch* launch, const Imports* imports) {
  chunk_imports = imports;
  std::memcpy(launch->frame, &kStart, sizeof(kStart));
  const abi::Target total{launch->frame, 0, abi::Target::Kind::Reduction, Type::I64, Combine::Add};
  const auto count = static_cast<int64_t>(launch->arguments[kCount]);
  const abi::ParallelLoop loop{.chunk = sum_chunk,
                               .iterations = count,
                               .row = count,
                               .targets = &total,
                               .target_count = 1,
                               .lanes = 1,
                               .cycles = 4};
  imports->parallel_for(launch, &loop);
}

void print_task(abi::Launch* launch, const Imports* imports) {
  uint64_t total = 0;
  std::memcpy(&total, launch->frame, sizeof(total));
  imports->report(launch, kPrintSite, &total);
  // The narrow result has neighbours that must not leak into it.
  std::memset(launch->frame + 8, 0xAB, 8);
}

class RuntimeAlone : public testing::Test, public runtime::Host {
 protected:
  void print(std::string_view text) override { printed += text; }
  void watch(std::atomic<uint32_t>* stop) override {
    if (stop && interrupts) *stop = 1;
  }

  // The elements are 0, 1, 2 and so on.
  std::span<int32_t> allocate(size_t count) {
    buffer = device->allocate(count * sizeof(int32_t), runtime::Contents::Zeros);
    const std::span data(reinterpret_cast<int32_t*>(buffer.get()), count);
    std::iota(data.begin(), data.end(), 0);
    return data;
  }

  std::array<uint64_t, 2> launch(std::span<const int32_t> data) {
    std::array<uint64_t, kSlots> slots{0, reinterpret_cast<uint64_t>(TestTask{sum_task}),
                                       reinterpret_cast<uint64_t>(TestTask{print_task}),
                                       reinterpret_cast<uint64_t>(data.data()), data.size()};
    std::array<uint64_t, 2> results{UINT64_MAX, UINT64_MAX};
    printed.clear();
    executable->launch(slots, results, *this, true);
    return results;
  }

  std::unique_ptr<runtime::Device> device = runtime::make_cpu_device(2, 0);
  std::unique_ptr<runtime::Executable> executable = device->load(make_artifact());
  runtime::Buffer buffer;
  std::string printed;
  bool interrupts = false;
};

// The first runs on the calling thread, and the second in chunks on the pool.
constexpr size_t kSmall = 100;
constexpr size_t kLarge = 300007;

constexpr uint64_t total_of(uint64_t count) { return kStart + count * (count - 1) / 2; }

TEST_F(RuntimeAlone, RunsTasksInOrderAndReturnsTheReduction) {
  const auto data = allocate(kLarge);
  for (const size_t count : {size_t{0}, kSmall, kLarge}) {
    EXPECT_EQ(launch(data.first(count)), (std::array<uint64_t, 2>{total_of(count), 0xAB}));
    EXPECT_EQ(printed, "total " + std::to_string(total_of(count)) + "\n");
  }
}

TEST_F(RuntimeAlone, AFailureHasItsMessageSkipsLaterTasksAndLeavesTheDeviceUsable) {
  for (const size_t count : {kSmall, kLarge}) {
    const auto data = allocate(count);
    data[42] = -7;
    try {
      launch(data);
      ADD_FAILURE() << "nothing was thrown";
    } catch (const KernelFailure& failure) {
      EXPECT_EQ(failure.kind(), SiteKind::Assertion);
      EXPECT_TRUE(contains(failure.what(), "File \"model.py\", line 12, in sum"));
      EXPECT_TRUE(contains(failure.what(), "element 42 is -7"));
    }
    EXPECT_EQ(printed, "");
    data[42] = 42;
    EXPECT_EQ(launch(data)[0], total_of(count));
  }
}

TEST_F(RuntimeAlone, TheHostCanInterruptALongLaunch) {
  const auto data = allocate(kLarge);
  interrupts = true;
  EXPECT_THROW(launch(data), Interrupted);
  EXPECT_EQ(printed, "");
  interrupts = false;
  EXPECT_EQ(launch(data)[0], total_of(kLarge));
}

TEST_F(RuntimeAlone, RefusesAnUnknownImport) {
  Artifact artifact = make_artifact();
  artifact.image.imports[0].name = "qd_missing";
  EXPECT_TRUE(throws<RuntimeError>("unknown function qd_missing", [&] { device->load(artifact); }));
}

TEST_F(RuntimeAlone, RefusesATargetThatTheProcessorLacks) {
  std::vector<std::string> targets{"sm_90"};
  for (const CpuLevel& level : kCpuLevels) {
    if (!runtime::host_supports(level)) targets.emplace_back(level.name);
  }
  for (const std::string& target : targets) {
    Artifact artifact = make_artifact();
    artifact.target = target;
    EXPECT_TRUE(throws<RuntimeError>("'sum' is compiled for " + target, [&] { device->load(artifact); }));
  }
}

}  // namespace
}  // namespace qd::test

// Devices, memory, queues, loading, launch limits and the controls.
#include <cstdlib>
#include <thread>

#include "gpu.h"

namespace qd::sim {
namespace {

using Words = std::vector<uint32_t>;

TEST_P(Gpu, DevicesAreNamedAndCounted) {
  int count = 0;
  EXPECT_EQ(either("cuDeviceGetCount", "hipGetDeviceCount", &count), 0);
  EXPECT_EQ(count, 2);
  char name[64];
  EXPECT_EQ(either("cuDeviceGetName", "hipDeviceGetName", name, 64, 1), 0);
  EXPECT_TRUE(std::string(name).starts_with("Simulated "));
  EXPECT_EQ(either("cuDeviceGet", "hipDeviceGet", &count, 2), 101);
  set("device_count", 0);
  EXPECT_EQ(either("cuInit", "hipInit", 0), 100);
  EXPECT_EQ(either("cuDeviceGetCount", "hipGetDeviceCount", &count), cuda() ? 3 : 100);
}

TEST_P(Amd, PropertiesHaveBothLayouts) {
  char properties[1472];
  EXPECT_EQ(call("hipGetDevicePropertiesR0600", properties, 0), 0);
  EXPECT_STREQ(properties + 1160, "gfx90a:sramecc+:xnack-");
  set_arch("gfx1100");
  EXPECT_EQ(call("hipGetDeviceProperties", properties, 0), 0);
  EXPECT_STREQ(properties + 396, "gfx1100");
}

TEST_P(Cuda, EachThreadNeedsALiveContext) {
  std::thread([&] { EXPECT_EQ(synchronize(), 201); }).join();
  allocate(4);
  EXPECT_EQ(call("cuDevicePrimaryCtxRelease_v2", 0), 0);
  EXPECT_EQ(synchronize(), 709);
  EXPECT_EQ(call("cuDevicePrimaryCtxRelease_v2", 0), 201);
  EXPECT_EQ(live(), (std::array<uint64_t, 4>{1, 0, 0, 0}));
}

TEST_P(Gpu, FreshMemoryIsGarbageAndLimited) {
  const size_t large = size_t{7} << 30;
  const uint64_t address = allocate(large);
  EXPECT_EQ(read(address + large - 4, 1), Words{kGarbage});
  uint64_t other = 0;
  EXPECT_EQ(try_allocate(&other, size_t{2} << 30), 2);
  EXPECT_EQ(release(address), 0);
  EXPECT_EQ(release(address), kInvalidValue);
  use_device(1);
  set("memory_bytes", 100);
  EXPECT_EQ(try_allocate(&other, 101), 2);
  EXPECT_EQ(read(allocate(4), 1), Words{kGarbage});
}

TEST_P(Gpu, TheHostCannotReadDeviceMemory) {
  const auto* pointer = reinterpret_cast<volatile uint32_t*>(allocate(4));
  EXPECT_DEATH(static_cast<void>(*pointer), "");
}

TEST_P(Gpu, CopiesCheckTheirRanges) {
  const uint64_t address = allocate(16);
  uint32_t host[8] = {};
  EXPECT_EQ(upload(address + 4, host, 16), kInvalidValue);
  EXPECT_EQ(upload(reinterpret_cast<uint64_t>(host), host, 4), kInvalidValue);
  EXPECT_EQ(upload(address, allocate_pinned(8), 16), kInvalidValue);
  EXPECT_EQ(download(host, address, 17), kInvalidValue);
  EXPECT_EQ(download(reinterpret_cast<void*>(address), address, 4), kInvalidValue);
  EXPECT_EQ(fill(address - 1, 0, 4), kInvalidValue);
  const auto copy = [&](uint64_t to, size_t bytes) {
    return either("cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync", to, address, bytes, nullptr);
  };
  EXPECT_EQ(copy(address + 12, 8), kInvalidValue);
  EXPECT_EQ(copy(address + 4, 8), kInvalidValue);
  EXPECT_EQ(fill(address, 1, 8), 0);
  EXPECT_EQ(copy(address + 8, 4), 0);
  EXPECT_EQ(read(address + 8, 2), (Words{0x01010101, kGarbage}));
}

TEST_P(Gpu, OnlyPageableUploadsTakeASnapshot) {
  const uint64_t address = allocate(8);
  uint32_t pageable = 1;
  uint32_t* pinned = allocate_pinned(4);
  *pinned = 1;
  EXPECT_EQ(upload(address, &pageable, 4), 0);
  EXPECT_EQ(upload(address + 4, pinned, 4), 0);
  pageable = *pinned = 2;
  EXPECT_EQ(read(address, 2), (Words{1, pageable}));
}

TEST_P(Gpu, WorkWaitsForASynchronisationUnlessEager) {
  load_body("store i64 %n, ptr addrspace(1) %p");
  uint32_t* pinned = allocate_pinned(8);
  uint64_t mapped = 0;
  ASSERT_EQ(either("cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer", &mapped, pinned, 0), 0);
  EXPECT_EQ(launch({}, {mapped, 1}), 0);
  EXPECT_EQ(pending(), 1U);
  EXPECT_EQ(*pinned, kGarbage);
  EXPECT_EQ(release(allocate(4)), 0);
  EXPECT_EQ(*pinned, 1U);
  set("eager", 1);
  EXPECT_EQ(launch({}, {mapped, 2}), 0);
  EXPECT_EQ(*pinned, 2U);
}

TEST_P(Gpu, ATrapIsStickyAndLeavesPinnedMemory) {
  load_body("store i64 %n, ptr addrspace(1) %p\n call void @llvm.trap()\n store i64 0, ptr addrspace(1) %p");
  uint32_t* pinned = allocate_pinned(8);
  const auto mapped = reinterpret_cast<uint64_t>(pinned);
  EXPECT_EQ(launch({}, {mapped, 1}), 0);
  EXPECT_EQ(run({}, mapped, 2), kLaunchFailed);
  EXPECT_EQ(*pinned, 1U);
  uint64_t address = 0;
  EXPECT_EQ(try_allocate(&address, 4), kLaunchFailed);
  EXPECT_EQ(launch({}, {mapped, 3}), kLaunchFailed);
  use_device(1);
  EXPECT_EQ(synchronize(), 0);
  reset();
  use_device(0);
  EXPECT_EQ(synchronize(), 0);
}

TEST_P(Gpu, AnInjectedFailureHappensOnceAndHasNoEffect) {
  const auto before = live();
  call<void>("qd_sim_clear_calls");
  call<void>("qd_sim_fail_call", uint64_t{2}, 999);
  uint64_t address = 0;
  EXPECT_EQ(synchronize(), 0);
  EXPECT_EQ(try_allocate(&address, 4), 999);
  EXPECT_EQ(live(), before);
  EXPECT_EQ(try_allocate(&address, 4), 0);
  EXPECT_EQ(live()[0], before[0] + 1);
  EXPECT_STREQ(call<const char*>("qd_sim_calls"), cuda() ? "cuStreamSynchronize\ncuMemAlloc_v2\ncuMemAlloc_v2\n"
                                                         : "hipStreamSynchronize\nhipMalloc\nhipMalloc\n");
}

TEST_P(Gpu, LogsAndQueuesAreBounded) {
  load("define KERNEL void @k(i64 %n) { ret void }");
  const std::string row = "k 1 2 4 0500000000000000\n";
  for (int i = 0; i < 5000; ++i) launch({1, 2, 4}, {5});
  EXPECT_EQ(pending(), 4096U);
  const std::string launches = call<const char*>("qd_sim_launches");
  EXPECT_EQ(launches.size(), 4096 * row.size());
  EXPECT_TRUE(launches.starts_with(row));
}

TEST_P(Gpu, ThreadsShareADevice) {
  load_body("atomicrmw add ptr addrspace(1) %p, i32 1 monotonic");
  const uint64_t total = zeros(1);
  void* context = nullptr;
  if (cuda()) call("cuCtxGetCurrent", &context);
  const auto work = [&] {
    if (cuda()) call("cuCtxSetCurrent", context);
    for (int i = 0; i < 100; ++i) EXPECT_EQ(launch({2, 50}, {total, 0}) | synchronize(), 0);
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(read(total, 1), Words{20000});
}

TEST_P(Gpu, ImagesMustSuitTheDeviceAndDriver) {
  set_arch(cuda() ? "sm_70" : "gfx942");
  EXPECT_EQ(try_load(""), cuda() ? 218 : 209);
  set_arch(cuda() ? "sm_90" : "gfx90a");
  EXPECT_EQ(try_load(""), 0);
  EXPECT_EQ(try_load("", "nonsense"), 200);
  std::string recent = image();
  if (!cuda()) recent[8] = 4;  // code object version 6
  set("version", cuda() ? 11080 : 60200000);
  EXPECT_EQ(try_load("", recent), cuda() ? 222 : 200);
}

TEST_P(Gpu, AnImageNeedsItsDump) {
  EXPECT_EQ(either("cuModuleLoadData", "hipModuleLoadData", &module_, image().c_str()), 200);
  unsetenv("QD_GPU_DUMP_DIR");
  EXPECT_EQ(try_load(""), 200);
}

TEST_P(Gpu, UnknownCodeFailsTheLoad) {
  const auto expect_rejected = [&](const std::string& ir, const std::string& message) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(try_load(ir), cuda() ? 218 : 200);
    EXPECT_NE(testing::internal::GetCapturedStderr().find(message), std::string::npos) << message;
  };
  const auto kernel = [](const std::string& body) { return "define KERNEL void @k() {\n" + body + "\nret void }\n"; };
  expect_rejected(kernel("call i32 @llvm.nvvm.read.ptx.sreg.tid.y()"), "tid.y");
  expect_rejected(kernel("call i32 @llvm.amdgcn.workitem.id.y()"), "id.y");
  expect_rejected(kernel("call float @llvm.pow.f32(float 1.0, float 2.0)"), "llvm.pow");
  expect_rejected(kernel(R"(call void asm "nop", ""())"), "inline assembly");
  expect_rejected(kernel("call void @abort()") + "declare void @abort()", "abort");
  expect_rejected("@s = addrspace(3) global i32 undef", "static shared memory");
  expect_rejected("define KERNEL void @k(i32 %n) { ret void }", "not 8 bytes");
  std::string parameters = "i64";
  for (int i = 0; i < 512; ++i) parameters += ", i64";
  expect_rejected("define KERNEL void @k(" + parameters + ") { ret void }", "4096");
}

TEST_P(Gpu, LaunchesAreHeldToTheLimits) {
  load("define KERNEL void @k(i64 %n) { ret void }");
  const unsigned shared = cuda() ? 48 << 10 : 64 << 10;
  EXPECT_EQ(launch({1, 1024, shared}, {0}), 0);
  EXPECT_EQ(launch({1, 1, shared + 1}, {0}), kInvalidValue);
  EXPECT_EQ(launch({1, 1025}, {0}), kInvalidValue);
  EXPECT_EQ(launch({1, 0}, {0}), kInvalidValue);
  EXPECT_EQ(launch({0, 1}, {0}), kInvalidValue);
  EXPECT_EQ(launch({1U << 31, 1}, {0}), kInvalidValue);
  EXPECT_EQ(launch({}, {0, 0}), cuda() ? 701 : kInvalidValue);
  EXPECT_EQ(launch({1 << 22, 1024}, {0}), cuda() ? 0 : 9);
  reset();
  load(R"(define KERNEL void @k() "nvvm.maxntid"="64" "amdgpu-flat-work-group-size"="1,64" { ret void })");
  EXPECT_EQ(launch({1, 64}, {}), 0);
  EXPECT_EQ(launch({1, 65}, {}), kInvalidValue);
  load(R"(define KERNEL void @k() "nvvm.reqntid"="64" { ret void })");
  EXPECT_EQ(launch({1, 32}, {}), kInvalidValue);
  EXPECT_EQ(either("cuModuleUnload", "hipModuleUnload", module_), 0);
  EXPECT_EQ(launch({1, 64}, {}), 400);
}

TEST_P(Cuda, SharedMemoryCanBeRaisedToTheDevicesLimit) {
  load("define KERNEL void @k() { ret void }");
  EXPECT_EQ(call("cuFuncSetAttribute", function_, 8, (64 << 10) + 1), kInvalidValue);
  EXPECT_EQ(call("cuFuncSetAttribute", function_, 8, 64 << 10), 0);
  EXPECT_EQ(launch({1, 1, 64 << 10}, {}), 0);
}

}  // namespace
}  // namespace qd::sim

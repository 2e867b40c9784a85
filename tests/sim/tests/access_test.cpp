// What a kernel may touch, and the arithmetic in which a GPU differs from the host.
#include "gpu.h"

namespace qd::sim {
namespace {

using Words = std::vector<uint32_t>;

TEST_P(Gpu, GlobalAccessesAreChecked) {
  load_body("%q = getelementptr i8, ptr addrspace(1) %p, i64 %n\n store i32 1, ptr addrspace(1) %q");
  const uint64_t address = allocate(10);
  EXPECT_EQ(run({}, address, 4), 0);
  expect_fault(kIllegalAddress, "illegal address", {}, address, 8);
  expect_fault(kIllegalAddress, "illegal address", {}, address, -4);
  expect_fault(cuda() ? 716 : kIllegalAddress, "misaligned", {}, address, 2);
  expect_fault(kIllegalAddress, "illegal address", {}, 0);
  uint32_t host = 0;
  expect_fault(kIllegalAddress, "illegal address", {}, reinterpret_cast<uint64_t>(&host));
  expect_fault(kIllegalAddress, "illegal address", {}, reinterpret_cast<uint64_t>(allocate_pinned(4)), 4);
  EXPECT_EQ(release(address), 0);
  allocate(10);
  expect_fault(kIllegalAddress, "illegal address", {}, address);
  use_device(1);
  const uint64_t foreign = allocate(4);
  use_device(0);
  expect_fault(kIllegalAddress, "illegal address", {}, foreign);
}

TEST_P(Gpu, BulkAccessesAreChecked) {
  load_body(R"(
    call void @llvm.memset.p3.i64(ptr addrspace(3) @shared, i8 1, i64 %n, i1 false)
    call void @llvm.memcpy.p1.p3.i64(ptr addrspace(1) %p, ptr addrspace(3) @shared, i64 %n, i1 false))");
  const uint64_t address = allocate(8);
  EXPECT_EQ(run({1, 1, 16}, address, 4), 0);
  EXPECT_EQ(read(address, 2), (Words{0x01010101, kGarbage}));
  expect_fault(kIllegalAddress, "illegal address:", {1, 1, 16}, address, 9);
  expect_fault(kIllegalAddress, "shared memory", {1, 1, 16}, address, 17);
}

TEST_P(Gpu, SharedMemoryIsCheckedAndStartsAsGarbage) {
  load_body(R"(
    %s = getelementptr i32, ptr addrspace(3) @shared, i64 %n
    %v = load i32, ptr addrspace(3) %s
    %generic = addrspacecast ptr addrspace(3) %s to ptr
    store i32 0, ptr %generic
    %q = getelementptr i32, ptr addrspace(1) %p, i32 %bid
    store i32 %v, ptr addrspace(1) %q)");
  const uint64_t address = zeros(3);
  EXPECT_EQ(run({3, 1, 8}, address, 1), 0);
  EXPECT_EQ(read(address, 3), Words(3, kGarbage));
  expect_fault(kIllegalAddress, "shared memory", {1, 1, 8}, address, 2);
  expect_fault(kIllegalAddress, "shared memory", {1, 1, 0}, address, 0);
}

TEST_P(Gpu, LocalArraysAndConstantTablesAreChecked) {
  load_body(R"(
    %array = alloca [2 x i32], LOCAL
    %slot = getelementptr i32, ptr LOCAL %array, i32 %tid
    store i32 0, ptr LOCAL %slot
    %entry.at = getelementptr i32, ptr addrspace(4) @table, i64 %n
    call void @copy(ptr LOCAL %slot, ptr addrspace(4) %entry.at)
    %v = load i32, ptr LOCAL %slot
    store i32 %v, ptr addrspace(1) %p)",
            R"(
    @table = internal addrspace(4) constant [2 x i32] [i32 5, i32 6]
    define internal void @copy(ptr LOCAL %to, ptr addrspace(4) %from) {
      %v = load i32, ptr addrspace(4) %from
      store i32 %v, ptr LOCAL %to
      ret void
    })");
  const uint64_t address = zeros(1);
  EXPECT_EQ(run({1, 2}, address, 1), 0);
  EXPECT_EQ(read(address, 1), Words{6});
  expect_fault(kIllegalAddress, "local array", {1, 3}, address, 1);
  expect_fault(kIllegalAddress, "illegal address", {}, address, 2);
}

TEST_P(Gpu, WhatWouldCrashTheHostDoesNot) {
  load_body(R"(
    %lowest = shl i64 %n, 63
    %q = sdiv i64 %lowest, %n
    store i64 %q, ptr addrspace(1) %p)");
  EXPECT_EQ(run({}, allocate(8), 0), 0);
  EXPECT_EQ(run({}, allocate(8), -1), 0);
  load_body("call void @forever()", "define internal void @forever() {\n call void @forever()\n ret void }");
  expect_fault(kIllegalAddress, "stack overflow", {});
  load_body("unreachable\n after:");
  expect_fault(kLaunchFailed, "unreachable", {});
}

TEST_P(Gpu, GlobalFloatAtomicsFlushSubnormals) {
  load_body(R"(
    %bits = trunc i64 %n to i32
    %tiny = bitcast i32 %bits to float
    atomicrmw fadd ptr addrspace(1) %p, float %tiny syncscope("agent") monotonic
    store float 0.0, ptr addrspace(3) @shared
    atomicrmw fadd ptr addrspace(3) @shared, float %tiny monotonic
    fence syncscope("workgroup") seq_cst
    %kept = load atomic i32, ptr addrspace(3) @shared acquire, align 4
    %q = getelementptr i32, ptr addrspace(1) %p, i32 1
    store i32 %kept, ptr addrspace(1) %q)");
  const uint64_t address = zeros(2);
  EXPECT_EQ(run({1, 1, 4}, address, 7), 0);
  EXPECT_EQ(read(address, 2), (Words{0, 7}));
  if (cuda()) return;
  set_arch("gfx942");
  EXPECT_EQ(run({1, 1, 4}, address, 7), 0);
  EXPECT_EQ(read(address, 2), (Words{7, 7}));
}

TEST_P(Gpu, MultiplyAddIsFusedAndLibraryCallsResolve) {
  load_body(R"(
    %x = load float, ptr addrspace(1) %p
    %error = call float @llvm.fmuladd.f32(float %x, float %x, float -16785408.0)
    %scaled = call float @llvm.ldexp.f32.i32(float %error, i32 3)
    %wide = fpext float %scaled to double
    %half = fptrunc double %wide to half
    %v = fptoui half %half to i32
    store i32 %v, ptr addrspace(1) %p)");
  const uint64_t address = allocate(4);
  const float x = 4097;
  EXPECT_EQ(upload(address, &x, 4), 0);
  EXPECT_EQ(run({}, address), 0);
  EXPECT_EQ(read(address, 1), Words{8});
}

}  // namespace
}  // namespace qd::sim

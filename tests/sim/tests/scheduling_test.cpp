// Blocks, barriers, subgroups and spinning.
#include <algorithm>

#include "gpu.h"

namespace qd::sim {
namespace {

using Words = std::vector<uint32_t>;

// Stores %v at the thread's index in its block.
const std::string kStore =
    "\n %out = getelementptr i32, ptr addrspace(1) %p, i32 %tid\n store i32 %v, ptr addrspace(1) %out";

TEST_P(Gpu, EachBlockRunsOnceAndOutOfOrder) {
  load_body(R"(
    %turn = atomicrmw add ptr addrspace(1) %p, i32 1 monotonic
    %q = getelementptr [1 x i32], ptr addrspace(1) %p, i32 1, i32 %bid
    store i32 %turn, ptr addrspace(1) %q)");
  const uint64_t address = zeros(7);
  EXPECT_EQ(run({6, 1}, address), 0);
  Words turns = read(address + 4, 6);
  EXPECT_FALSE(std::ranges::is_sorted(turns));
  std::ranges::sort(turns);
  EXPECT_EQ(turns, (Words{0, 1, 2, 3, 4, 5}));
}

TEST_P(Gpu, ABarrierOrdersSharedMemory) {
  load_body(R"(
    %mine = getelementptr i32, ptr addrspace(3) @shared, i32 %tid
    store i32 %tid, ptr addrspace(3) %mine
    BARRIER
    %mirror = sub i32 99, %tid
    %theirs = getelementptr i32, ptr addrspace(3) @shared, i32 %mirror
    %v = load i32, ptr addrspace(3) %theirs
    %q = getelementptr i32, ptr addrspace(1) %p, i32 %tid
    atomicrmw add ptr addrspace(1) %q, i32 %v monotonic)");
  const uint64_t address = zeros(100);
  set("strict_barriers", 1);
  EXPECT_EQ(run({200, 100, 400}, address), 0);
  const Words sums = read(address, 100);
  for (uint32_t i = 0; i < 100; ++i) EXPECT_EQ(sums[i], 200 * (99 - i));
}

TEST_P(Gpu, ExitedThreadsCountOnlyUnderStrictBarriers) {
  load_body(R"(
    %leaver = trunc i64 %n to i32
    %leaves = icmp eq i32 %tid, %leaver
    br i1 %leaves, label %end, label %wait
    wait:
      BARRIER
      br label %end
    end:)");
  for (const uint64_t leaver : {0, 69}) {
    EXPECT_EQ(run({1, 70}, 0, leaver), 0);
    set("strict_barriers", 1);
    expect_fault(kLaunchFailed, "barrier deadlock", {1, 70}, 0, leaver);
  }
}

TEST_P(Gpu, DifferentBarriersDeadlock) {
  load_body(R"(
    %low = icmp ult i32 %tid, 64
    br i1 %low, label %one, label %other
    one:
      BARRIER
      ret void
    other:
      BARRIER)");
  EXPECT_EQ(run({1, 64}), 0);
  expect_fault(kLaunchFailed, "different barriers", {1, 128});
}

TEST_P(Gpu, ResidentBlocksMakeProgressWhileOthersSpin) {
  load_body(R"(
    atomicrmw add ptr addrspace(1) %p, i64 1 monotonic
    br label %spin
    spin:
      %arrived = load volatile i64, ptr addrspace(1) %p
      %all = icmp eq i64 %arrived, %n
      br i1 %all, label %end, label %spin
    end:)");
  const uint64_t resident = cuda() ? 16 : 32;
  EXPECT_EQ(run({static_cast<unsigned>(resident), 256}, zeros(2), resident * 256), 0);
  set("watchdog_seconds", 0.05);
  expect_fault(kTimeout, "watchdog", {static_cast<unsigned>(resident + 1), 256}, zeros(2), (resident + 1) * 256);
}

TEST_P(Gpu, ThreadsTakeTurnsThroughCompareAndSwap) {
  load_body(R"(
    %turn = sub i32 99, %tid
    %next = add i32 %turn, 1
    br label %spin
    spin:
      %pair = cmpxchg ptr addrspace(1) %p, i32 %turn, i32 %next acq_rel monotonic
      %won = extractvalue { i32, i1 } %pair, 1
      br i1 %won, label %end, label %spin
    end:)");
  const uint64_t address = zeros(1);
  EXPECT_EQ(run({1, 100}, address), 0);
  EXPECT_EQ(read(address, 1), Words{100});
}

TEST_P(Gpu, TheWatchdogStopsAPlainLoop) {
  load_body("br label %loop\n loop:\n br label %loop\n end:");
  set("watchdog_seconds", 0.01);
  expect_fault(kTimeout, "watchdog", {});
}

TEST_P(Cuda, BarriersReduce) {
  load_body(R"(
    %vote = icmp ult i32 %tid, 3
    %count = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %vote)
    %any = call i1 @llvm.nvvm.barrier.cta.red.or.aligned.all(i32 0, i1 %vote)
    %all = call i1 @llvm.nvvm.barrier.cta.red.and.aligned.all(i32 0, i1 %vote)
    %tens = select i1 %any, i32 10, i32 0
    %hundreds = select i1 %all, i32 100, i32 0
    %flags = add i32 %tens, %hundreds
    %v = add i32 %flags, %count)" +
            kStore);
  const uint64_t address = zeros(40);
  EXPECT_EQ(run({1, 40}, address), 0);
  EXPECT_EQ(read(address, 40), Words(40, 13));
  EXPECT_EQ(run({1, 2}, address), 0);
  EXPECT_EQ(read(address, 2), Words(2, 112));
}

TEST_P(Cuda, WarpsShuffleAndVote) {
  const uint64_t address = zeros(40);
  load_body("%v = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %tid, i32 9, i32 31)" + kStore);
  EXPECT_EQ(run({2, 40}, address), 0);
  Words values = read(address, 40);
  for (uint32_t i = 0; i < 40; ++i) EXPECT_EQ(values[i], i < 32 ? i ^ 9 : kGarbage);

  // Segments of 8 lanes.
  load_body("%v = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %tid, i32 2, i32 u0x181f)" + kStore);
  EXPECT_EQ(run({1, 40}, address), 0);
  values = read(address, 40);
  for (uint32_t i = 0; i < 40; ++i) EXPECT_EQ(values[i], i / 8 * 8 + 2);

  load_body(R"(
    %lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
    %odd = trunc i32 %lane to i1
    %mask = select i1 %odd, i32 u0xaaaaaaaa, i32 u0x55555555
    %vote = icmp ult i32 %lane, 16
    %v = call i32 @llvm.nvvm.vote.ballot.sync(i32 %mask, i1 %vote))" +
            kStore);
  EXPECT_EQ(run({1, 34}, address), 0);
  EXPECT_EQ(read(address + 30 * 4, 4), (Words{0x5555, 0xaaaa, 1, 2}));
}

TEST_P(Cuda, AWarpThatCannotMeetFails) {
  load_body(R"(
    %first = icmp eq i32 %tid, 0
    br i1 %first, label %wait, label %vote
    wait:
      BARRIER
      ret void
    vote:
      %mask = trunc i64 %n to i32
      call i32 @llvm.nvvm.vote.ballot.sync(i32 %mask, i1 true))");
  EXPECT_EQ(run({1, 32}, 0, 0xfffffffe), 0);
  expect_fault(kLaunchFailed, "no thread of the block can go on", {1, 32}, 0, 0xffffffff);
  expect_fault(kLaunchFailed, "member mask", {1, 32}, 0, 2);
}

TEST_P(Amd, WavesPermuteAndRead) {
  load_body(R"(
    %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
    %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
    %partner = xor i32 %lane, 33
    %at = shl i32 %partner, 2
    %theirs = call i32 @llvm.amdgcn.ds.bpermute(i32 %at, i32 %tid)
    call void @llvm.amdgcn.wave.barrier()
    %first = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %tid)
    %third = call i32 @llvm.amdgcn.readlane.i32(i32 %tid, i32 2)
    %both = add i32 %first, %third
    %high = shl i32 %both, 16
    %v = or i32 %high, %theirs)" +
            kStore);
  const uint64_t address = zeros(70);
  EXPECT_EQ(run({2, 70}, address), 0);
  const Words values = read(address, 70);
  for (uint32_t i = 0; i < 70; ++i) EXPECT_EQ(values[i], i < 64 ? 2 << 16 | (i ^ 33) : 130 << 16);
  set_arch("gfx1100");
  EXPECT_EQ(run({1, 64}, address), 0);
  EXPECT_EQ(read(address + 32 * 4, 1), Words{2 << 16 | 33});
}

TEST_P(Amd, DivergentLanesReconverge) {
  // Lane t makes t % 4 + 1 trips, and counts the active lanes on those with its own parity, and once more at the end.
  load_body(R"(
    %last = and i32 %tid, 3
    br label %loop
    end:
      %everyone = call i32 @active()
      %v = add i32 %total, %everyone
      %out = getelementptr i32, ptr addrspace(1) %p, i32 %tid
      store i32 %v, ptr addrspace(1) %out
      ret void
    loop:
      %trip = phi i32 [0, %entry], [%next, %latch]
      %sum = phi i32 [0, %entry], [%total, %latch]
      %mixed = xor i32 %trip, %tid
      %skips = trunc i32 %mixed to i1
      br i1 %skips, label %latch, label %count
    count:
      %some = call i32 @active()
      %more = add i32 %sum, %some
      br label %latch
    latch:
      %total = phi i32 [%sum, %loop], [%more, %count]
      %next = add i32 %trip, 1
      %done = icmp eq i32 %trip, %last
      br i1 %done, label %end, label %loop
    after:)",
            R"(
    define internal i32 @active() {
      %mask = call i64 @llvm.amdgcn.ballot.i64(i1 true)
      %count = call i64 @llvm.ctpop.i64(i64 %mask)
      %v = trunc i64 %count to i32
      ret i32 %v
    })");
  const uint64_t address = zeros(64);
  EXPECT_EQ(run({1, 64}, address), 0);
  EXPECT_EQ(read(address, 4), (Words{96, 96, 112, 112}));
}

}  // namespace
}  // namespace qd::sim

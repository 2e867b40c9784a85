#include "quadrants/runtime/cpu/parallel_for.h"

#include <alloca.h>

#include <algorithm>

#include "quadrants/runtime/cpu/combine.h"
#include "quadrants/runtime/cpu/cpu_launch.h"
#include "quadrants/runtime/cpu/thread_pool.h"

namespace qd::runtime {
namespace {

using abi::ParallelLoop;
using abi::Sharing;
using abi::Target;

// Costs are in cycles. Waking a thread pays from about this much work.
constexpr double kParallelCycles = 16000;
constexpr double kInterruptibleCycles = 1e6;
constexpr double kChunkCycles = 4000;
constexpr double kAtomicCycles = 30;
constexpr double kCopyCyclesPerByte = 0.15;
constexpr int64_t kMaxChunks = 512;
constexpr double kMaxChunkCycles = 2e7;  // a stop request is seen between chunks
constexpr int64_t kMaxCopiedBytes = int64_t{256} << 20;
constexpr int64_t kChunksAtOnce = 16384;  // bounds the memory for partial results
constexpr int64_t kMergeBlock = 16384;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The number of threads has no say in this, so a reduction always adds in the same order.
int64_t chunk_length(const ParallelLoop& loop) {
  const auto worthwhile = static_cast<int64_t>(loop.unbounded ? 1 : kChunkCycles / loop.cycles + 1);
  const int64_t length = std::min(std::max(divide_up(loop.iterations, kMaxChunks), worthwhile),
                                  static_cast<int64_t>(kMaxChunkCycles / loop.cycles) + 1);
  const int64_t granule = length >= loop.row ? loop.row : loop.lanes;
  return divide_up(length, granule) * granule;
}

class LoopRun {
 public:
  LoopRun(CpuLaunch& launch, const ParallelLoop& loop)
      : launch_(launch),
        loop_(loop),
        targets_(loop.targets, loop.target_count),
        length_(chunk_length(loop)),
        chunks_(divide_up(loop.iterations, length_)),
        partials_(std::min(chunks_, kChunksAtOnce) * loop.target_count) {
    choose_threads();
    if (sharing_ == Sharing::PrivateScatter) copies_.resize(workers_);
  }

  void run() {
    for (int64_t first = 0; first < chunks_ && !launch_.stopped(); first += kChunksAtOnce) run_batch(first);
    for (size_t i = 0; i < targets_.size() && !launch_.stopped() && !copies_.empty(); ++i) {
      if (targets_[i].kind == Target::Kind::Scatter) merge_copies(i);
    }
    for (ThreadPool::Scratch& copy : copies_) {
      if (copy.buffer) launch_.pool.return_scratch(std::move(copy));
    }
  }

 private:
  void run_batch(int64_t first) {
    const int64_t count = std::min(chunks_ - first, kChunksAtOnce);
    launch_.pool.for_each(workers_, count, [this, first](int worker, int64_t chunk) {
      run_chunk(worker, first + chunk);
      return !launch_.stopped();
    });
    for (size_t i = 0; i < targets_.size() && !launch_.stopped(); ++i) {
      if (targets_[i].kind == Target::Kind::Reduction)
        finish_reduction(targets_[i], &partials_[i], count, loop_.target_count);
    }
  }

  // Where a target starts in a worker's private copy. One past the last target gives the size.
  int64_t copy_offset(size_t target) const {
    int64_t offset = 0;
    for (const Target& earlier : targets_.first(target)) {
      if (earlier.kind == Target::Kind::Scatter) offset += divide_up(earlier.elements * size_of(earlier.type), 64) * 64;
    }
    return offset;
  }

  // A scatter runs on one thread, on several with private copies, or on all with atomics: whichever looks fastest.
  void choose_threads() {
    const int available = loop_.in_order ? 1 : static_cast<int>(std::min<int64_t>(launch_.pool.size(), chunks_));
    const auto iterations = static_cast<double>(loop_.iterations);
    const double work = iterations * loop_.cycles;
    double best = work;
    const auto consider = [&](int workers, Sharing sharing, double cycles) {
      if (workers == 1 || cycles >= best) return;
      best = cycles;
      workers_ = workers;
      sharing_ = sharing;
    };
    consider(available, Sharing::Shared, (work + iterations * loop_.scatters * kAtomicCycles) / available);
    const int64_t bytes = copy_offset(targets_.size());
    if (bytes == 0 || std::ranges::count(targets_, 0, &Target::elements) != 0) return;
    for (int workers = 2; workers <= available && (workers - 1) * bytes <= kMaxCopiedBytes; ++workers) {
      const double copying =
          static_cast<double>(bytes) * kCopyCyclesPerByte * (bytes > kMergeBlock * 8 ? 1 : workers - 1);
      consider(workers, Sharing::PrivateScatter, work / workers + copying);
    }
  }

  // Worker 0 scatters into the arrays themselves.
  std::byte* scatter_address(int worker, size_t target) {
    if (worker == 0 || copies_.empty()) return targets_[target].address;
    ThreadPool::Scratch& copy = copies_[worker];
    if (!copy.buffer) {
      copy = launch_.pool.take_scratch(copy_offset(targets_.size()));
      for (size_t i = 0; i < targets_.size(); ++i) {
        if (targets_[i].kind != Target::Kind::Scatter) continue;
        fill_with_identity(targets_[i].combine, targets_[i].type, copy.buffer.get() + copy_offset(i),
                           targets_[i].elements);
      }
    }
    return copy.buffer.get() + copy_offset(target);
  }

  void run_chunk(int worker, int64_t chunk) {
    auto** outputs = static_cast<std::byte**>(alloca(targets_.size() * sizeof(std::byte*)));
    for (size_t i = 0; i < targets_.size(); ++i) {
      outputs[i] = targets_[i].kind == Target::Kind::Scatter
                       ? scatter_address(worker, i)
                       : reinterpret_cast<std::byte*>(&partials_[chunk % kChunksAtOnce * targets_.size() + i]);
    }
    loop_.chunk(&launch_, chunk * length_, std::min((chunk + 1) * length_, loop_.iterations), outputs, sharing_);
  }

  void merge_copies(size_t index) {
    const Target& target = targets_[index];
    const int64_t blocks = divide_up(target.elements, kMergeBlock);
    launch_.pool.for_each(static_cast<int>(std::min<int64_t>(workers_, divide_up(blocks, 2))), blocks,
                          [&](int, int64_t block) {
                            const int64_t start = block * kMergeBlock * size_of(target.type);
                            for (const ThreadPool::Scratch& copy : copies_) {
                              if (!copy.buffer) continue;
                              combine_into(target.combine, target.type, target.address + start,
                                           copy.buffer.get() + copy_offset(index) + start,
                                           std::min(kMergeBlock, target.elements - block * kMergeBlock));
                            }
                            return true;
                          });
  }

  CpuLaunch& launch_;
  const ParallelLoop& loop_;
  std::span<const Target> targets_;
  int64_t length_;
  int64_t chunks_;
  std::vector<uint64_t> partials_;  // by chunk, then by target
  int workers_ = 1;
  Sharing sharing_ = Sharing::Alone;
  std::vector<ThreadPool::Scratch> copies_;
};

// One chunk on the calling thread, with nothing on the heap.
void run_small(CpuLaunch& launch, const ParallelLoop& loop) {
  auto* partials = static_cast<uint64_t*>(alloca(loop.target_count * sizeof(uint64_t)));
  auto** outputs = static_cast<std::byte**>(alloca(loop.target_count * sizeof(std::byte*)));
  for (int i = 0; i < loop.target_count; ++i) {
    const bool reduces = loop.targets[i].kind == Target::Kind::Reduction;
    outputs[i] = reduces ? reinterpret_cast<std::byte*>(&partials[i]) : loop.targets[i].address;
  }
  loop.chunk(&launch, 0, loop.iterations, outputs, Sharing::Alone);
  for (int i = 0; i < loop.target_count && !launch.stopped(); ++i) {
    if (loop.targets[i].kind == Target::Kind::Reduction) finish_reduction(loop.targets[i], &partials[i], 1, 1);
  }
}

}  // namespace

void parallel_for(abi::Launch* launch, const ParallelLoop* loop) noexcept {
  auto& running = *static_cast<CpuLaunch*>(launch);
  if (loop->iterations <= 0) return;
  const double cycles = static_cast<double>(loop->iterations) * loop->cycles;
  if (!loop->unbounded && cycles < (loop->iterations == 1 ? kInterruptibleCycles : kParallelCycles)) {
    run_small(running, *loop);
    return;
  }
  try {
    if (loop->unbounded || cycles >= kInterruptibleCycles) running.expect_long_run();
    running.expect_threads();
    LoopRun(running, *loop).run();
  } catch (...) {
    running.fail_with_current_exception();
  }
}

}  // namespace qd::runtime

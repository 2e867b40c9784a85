#include "machine/grid.h"

#include <fmt/format.h>
#include <xmmintrin.h>

#include <cstdlib>
#include <numeric>

namespace qd::sim {
namespace {

constexpr size_t kRecursionStack = 128 << 10;
constexpr unsigned kDefaultFloatMode = 0x1f80;

// Never destroyed, since another thread may be running a kernel when the process exits.
std::deque<Fiber>& fiber_pool() {
  static auto* const pool = new std::deque<Fiber>;
  return *pool;
}

// Stepping by this visits every block once, in a scattered order.
uint32_t scattering_stride(uint32_t blocks) {
  uint32_t stride = blocks / 3 + 1;
  while (std::gcd(stride, blocks) != 1) ++stride;
  return stride;
}

}  // namespace

Grid::Grid(const Launch& launch, const Hardware& hardware, const Rules& rules, const DeviceMemory& memory,
           const PinnedMemory& pinned)
    : launch_(launch),
      hardware_(hardware),
      rules_(rules),
      memory_(memory),
      pinned_(pinned),
      block_stride_(scattering_stride(launch.blocks)),
      vacancies_(hardware.resident_blocks(launch.threads, launch.shared_bytes)) {}

std::optional<Error> Grid::run() {
  // A device knows nothing of the caller's rounding or flushing modes.
  const unsigned float_mode = _mm_getcsr();
  _mm_setcsr(kDefaultFloatMode);
  running_ = this;
  suspend();
  running_ = nullptr;
  _mm_setcsr(float_mode);
  return fault_;
}

void Grid::work() {
  Grid& grid = running();
  const auto entry = grid.launch_.kernel->entry;
  const std::byte* parameters = grid.launch_.parameters.data();
  for (;;) {
    while (grid.ready_.empty() && grid.can_start_thread()) {
      if (!grid.starting_) grid.admit_block();
      Block& block = *grid.starting_;
      Thread& thread = block.start_thread();
      if (block.all_started()) grid.starting_ = nullptr;
      thread.fiber = grid.fiber_;
      grid.thread_ = &thread;
      grid.tick();
      entry(parameters);
      block.exit(thread);
      if (block.finished()) {
        grid.idle_blocks_.push_back(&block);
        ++grid.vacancies_;
      }
    }
    grid.idle_fibers_.push_back(grid.fiber_);
    grid.suspend();
  }
}

bool Grid::can_start_thread() const { return starting_ || (admitted_ < launch_.blocks && vacancies_ != 0); }

void Grid::admit_block() {
  if (idle_blocks_.empty()) idle_blocks_.push_back(&blocks_.emplace_back(*this));
  starting_ = idle_blocks_.back();
  idle_blocks_.pop_back();
  // Either order of threads alone would hide half of all missing barriers.
  starting_->begin(launch_.blocks - 1 - uint64_t{admitted_} * block_stride_ % launch_.blocks, admitted_ % 2 != 0);
  ++admitted_;
  --vacancies_;
}

// Gives the host's fiber, with a fault set, if there is no memory for another.
Fiber& Grid::idle_fiber() {
  if (!idle_fibers_.empty()) {
    Fiber* fiber = idle_fibers_.back();
    idle_fibers_.pop_back();
    return *fiber;
  }
  std::deque<Fiber>& pool = fiber_pool();
  if (fibers_used_ == pool.size()) pool.emplace_back();
  Fiber& fiber = pool[fibers_used_++];
  if (fiber.prepare(launch_.kernel->frame_bytes + kRecursionStack + kReservedStack, work)) return fiber;
  fault_ = Error{Status::kLaunchOutOfResources, "the host has no memory for another thread's stack"};
  return host_;
}

void Grid::suspend() {
  Fiber& from = *fiber_;
  std::deque<Thread*>& queue = ready_.empty() ? spinning_ : ready_;
  if (ready_.empty() && can_start_thread()) {
    fiber_ = &idle_fiber();
  } else if (queue.empty()) {
    fiber_ = &host_;
  } else {
    thread_ = queue.front();
    queue.pop_front();
    fiber_ = thread_->fiber;
  }
  from.switch_to(*fiber_);
}

void Grid::fail(Status status, std::string_view reason) {
  fault_ = Error{status, fmt::format("{} (kernel {}, block {}, thread {})", reason, launch_.kernel->name,
                                     thread_->block->index(), thread_->index)};
  fiber_->switch_to(host_);
  std::abort();
}

void Grid::check_watchdog() {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  if (elapsed.count() > rules_.watchdog_seconds) fail(Status::kLaunchTimeout, "the watchdog's time ran out");
}

}  // namespace qd::sim

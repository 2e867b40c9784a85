#include "quadrants/runtime/cpu/cpu_launch.h"

#include <utility>

#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/outcome.h"

namespace qd::runtime {

void CpuLaunch::report(abi::Launch* launch, uint32_t site, const uint64_t* words) noexcept {
  auto& self = *static_cast<CpuLaunch*>(launch);
  const Site& at = self.artifact_.sites[site];
  try {
    if (at.kind != SiteKind::Print) throw failure_at(self.artifact_, site, words);
    self.print(at.message.render({words, at.message.types.size()}));
  } catch (...) {
    self.fail_with_current_exception();
  }
}

void CpuLaunch::before_long_loop(abi::Launch* launch) noexcept {
  auto& self = *static_cast<CpuLaunch*>(launch);
  try {
    self.expect_long_run();
  } catch (...) {
    self.fail_with_current_exception();
  }
}

// Text goes out in batches, but promptly enough for a long kernel to report its progress.
void CpuLaunch::print(const std::string& text) {
  constexpr auto kInterval = std::chrono::milliseconds(20);
  const std::scoped_lock lock(mutex_);
  printed_ += text;
  const auto now = std::chrono::steady_clock::now();
  if (now < printed_at_ + kInterval) return;
  host_.print(std::exchange(printed_, {}));
  printed_at_ = now;
}

void CpuLaunch::expect_long_run() {
  if (std::exchange(watched_, true)) return;
  host_.watch(&stop);
  host_.before_waiting();
}

void CpuLaunch::fail_with_current_exception() {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::current_exception();
  stop = 1;
}

void CpuLaunch::finish() {
  if (watched_) host_.watch(nullptr);
  if (!printed_.empty()) host_.print(printed_);
  if (failure_) std::rethrow_exception(failure_);
  if (stopped()) throw Interrupted();
}

}  // namespace qd::runtime

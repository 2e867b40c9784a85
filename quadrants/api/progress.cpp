#include "quadrants/api/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "quadrants/api/log.h"

namespace qd {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::atomic<uint64_t> epoch = 0;

// The compile that follows a trace goes on with its clock.
struct {
  std::atomic<size_t> kernel;
  std::atomic<Clock::time_point> start, end;
} last_trace;

// A line that wraps could not be erased.
void draw(std::string line) {
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 && line.size() >= window.ws_col) {
    size_t length = window.ws_col - 1;
    while (length > 0 && (line[length] & 0xC0) == 0x80) --length;  // inside a UTF-8 character
    line.resize(length);
  }
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  line = "\r" + line + "\033[K";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

Progress::Progress(runtime::profile::Activity activity, std::string kernel)
    : kernel_(std::move(kernel)),
      span_(activity, kernel_),
      is_trace_(activity == runtime::profile::Activity::Trace),
      epoch_(epoch),
      stage_(is_trace_ ? "tracing" : "optimising") {
  if (!logger().should_log(spdlog::level::info) || !isatty(STDERR_FILENO)) return;
  if (!is_trace_ && last_trace.kernel == std::hash<std::string>()(kernel_) && start_ < last_trace.end.load() + 1s)
    start_ = last_trace.start;
  try {
    display_ = std::thread(&Progress::show_until_done, this);
  } catch (const std::system_error& error) {
    logger().debug("progress cannot be shown: {}", error.what());
  }
}

Progress::~Progress() {
  if (!display_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_done_ = true;
  }
  ended_.notify_one();
  display_.join();
  last_trace.kernel = is_trace_ ? std::hash<std::string>()(kernel_) : 0;
  last_trace.start = start_;
  last_trace.end = Clock::now();
}

void Progress::begin_stage(std::string_view stage, size_t parts) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage;
  parts_ = parts;
  finished_parts_ = 0;
}

void Progress::finish_part() {
  const std::scoped_lock lock(mutex_);
  ++finished_parts_;
}

void Progress::hide_current() { ++epoch; }

void Progress::show_until_done() {
  std::unique_lock lock(mutex_);
  bool is_shown = false;
  for (auto next = start_ + 2s; !ended_.wait_until(lock, next, [&] { return is_done_; }) && epoch == epoch_;
       next = Clock::now() + 100ms) {
    const std::string share = parts_ > 1 ? fmt::format(" {}/{}", finished_parts_, parts_) : "";
    draw(fmt::format("[Quadrants] Compiling {}: {}{}, {} s", kernel_, stage_, share, (Clock::now() - start_) / 1s));
    is_shown = true;
  }
  if (is_shown) draw("");
}

}  // namespace qd

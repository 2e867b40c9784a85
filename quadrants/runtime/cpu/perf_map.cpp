#include "quadrants/runtime/cpu/perf_map.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace qd::runtime {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe)
bool is_wanted() {
  const char* choice = std::getenv("QD_PERF_MAP");
  // perf sets the second for the programs that it starts.
  return choice && *choice ? std::string_view(choice) == "1" : std::getenv("PERF_BUILDID_DIR") != nullptr;
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

bool name_for_perf(std::span<const std::byte> code, std::string_view name) {
  if (!is_wanted()) return false;
  std::string line = fmt::format("{:x} {:x} qd::{}", reinterpret_cast<uintptr_t>(code.data()), code.size(), name);
  std::ranges::replace(line, '\n', ' ');
  line += '\n';
  // Anyone can make a file of this name first. Python appends to it too.
  const int file = open(fmt::format("/tmp/perf-{}.map", getpid()).c_str(),
                        O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (file < 0) return false;
  struct stat status{};
  const bool is_ours =
      fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() && status.st_nlink == 1;
  const bool written = is_ours && std::cmp_equal(write(file, line.data(), line.size()), line.size());
  close(file);
  return written;
}

}  // namespace qd::runtime

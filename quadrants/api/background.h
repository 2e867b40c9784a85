// Compiling runs on threads of its own. Their stacks are deep enough for any kernel, and a caller that is interrupted
// can walk away, since LLVM cannot be stopped.
#pragma once

#include <functional>
#include <future>

#include "quadrants/api/cached_compile.h"
#include "quadrants/runtime/device.h"

namespace qd {

// While one exists, `fork` waits, so that the child inherits no lock that is held. Its owner must not wait for the
// thread that forks, as it would by taking Python's GIL.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

using Compilation = std::shared_future<Compiled>;

// A fork waits for it to finish.
Compilation compile_in_background(ir::Function function, CompileOptions options, bool with_listing);

// Calls `run` with each number below `count`, here and on other compiler threads, and rethrows the first exception.
// With 0 `threads`, it takes one for each processor.
void run_in_parallel(int threads, size_t count, const std::function<void(size_t)>& run);

// Throws Interrupted if `host` asks to stop first. The compilation then goes on.
void wait_for(const Compilation& compilation, runtime::Host& host);

}  // namespace qd

// Threads and stacks whose sizes do not depend on the program that calls us.
#pragma once

#include <cstddef>
#include <functional>

namespace qd::runtime {

// Enough to trace any kernel, or to run one with the largest local arrays.
inline constexpr size_t kNeededStackBytes = size_t{4} << 20;
inline constexpr size_t kOwnStackBytes = 2 * kNeededStackBytes;

// Starts a detached thread that leaves signals to the program's own threads. Returns false if the system refuses.
bool start_thread(const char* name, size_t stack_bytes, std::function<void()> run);

// The bytes that are free on the current stack, or 0 if that is unknown.
size_t stack_room();

// Calls `run` in this thread, but on a stack of kOwnStackBytes.
void call_on_own_stack(const std::function<void()>& run);

// Returns `run()`, which finds at least kNeededStackBytes free.
template <class Run>
auto with_enough_stack(const Run& run) {
  if (stack_room() >= kNeededStackBytes) [[likely]]
    return run();
  decltype(run()) result{};
  call_on_own_stack([&] { result = run(); });
  return result;
}

}  // namespace qd::runtime

// A stack to run on, and a switch between stacks that makes no system call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace qd::sim {

// One that was never prepared stands for the host thread's own stack.
class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Drops whatever was running here, so that the next switch to it calls `body`, which must not return. Gives false if
  // there is no memory for the stack.
  [[nodiscard]] bool prepare(size_t stack_bytes, void (*body)());
  // Suspends this fiber, which must be the running one.
  void switch_to(Fiber& next);

  uint64_t bottom() const { return reinterpret_cast<uint64_t>(stack_); }
  uint64_t top() const { return bottom() + size_; }

 private:
  void* stack_ = nullptr;
  size_t size_ = 0;
  void* saved_ = nullptr;
};

}  // namespace qd::sim

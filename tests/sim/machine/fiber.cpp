#include "machine/fiber.h"

#include <sys/mman.h>

#include <bit>

extern "C" void qd_sim_switch_stacks(void** save, void* load);

// Saves the registers that the System V x86-64 ABI has a callee preserve.
asm(R"(
  .pushsection .text
  .globl qd_sim_switch_stacks
  .hidden qd_sim_switch_stacks
  .type qd_sim_switch_stacks, @function
qd_sim_switch_stacks:
  pushq %rbp
  pushq %rbx
  pushq %r12
  pushq %r13
  pushq %r14
  pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15
  popq %r14
  popq %r13
  popq %r12
  popq %rbx
  popq %rbp
  ret
  .size qd_sim_switch_stacks, . - qd_sim_switch_stacks
  .popsection
)");

namespace qd::sim {
namespace {

constexpr int kSavedRegisters = 6;
constexpr size_t kCacheLine = 64;
constexpr size_t kColours = 32;

}  // namespace

Fiber::~Fiber() {
  if (stack_) munmap(stack_, size_);
}

bool Fiber::prepare(size_t stack_bytes, void (*body)()) {
  if (size_ < stack_bytes) {
    const size_t size = std::bit_ceil(stack_bytes);
    void* stack = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) return false;
    // Thousands of stacks each use a page or two, and huge pages would commit all of them.
    madvise(stack, size, MADV_NOHUGEPAGE);
    if (stack_) munmap(stack_, size_);
    stack_ = stack;
    size_ = size;
  }
  // Staggered tops keep the stacks out of each other's cache sets.
  auto* frame = reinterpret_cast<void**>(top() - bottom() / size_ % kColours * kCacheLine);
  *--frame = nullptr;  // the return address of `body`
  *--frame = reinterpret_cast<void*>(body);
  saved_ = frame - kSavedRegisters;
  return true;
}

void Fiber::switch_to(Fiber& next) {
  if (&next != this) qd_sim_switch_stacks(&saved_, next.saved_);
}

}  // namespace qd::sim

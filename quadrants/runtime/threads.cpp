#include "quadrants/runtime/threads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include "quadrants/runtime/errors.h"

namespace qd::runtime {
namespace {

constexpr size_t kGuardBytes = size_t{64} << 10;

struct Stack {
  uintptr_t lowest = 0;
  size_t bytes = 0;
};

thread_local Stack current_stack;

Stack stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {.lowest = 1};
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(lowest), bytes};
}

using StackMemory = std::shared_ptr<std::byte>;

StackMemory map_stack() {
  constexpr size_t kLength = kGuardBytes + kOwnStackBytes;
  void* block = mmap(nullptr, kLength, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (block == MAP_FAILED) throw RuntimeError("this thread's stack is small, and a larger one cannot be allocated");
  mprotect(block, kGuardBytes, PROT_NONE);
  return {static_cast<std::byte*>(block) + kGuardBytes, [block](std::byte*) { munmap(block, kLength); }};
}

struct Call {
  const std::function<void()>& run;
  std::exception_ptr error;
};

// makecontext can pass only ints.
thread_local Call* starting_call = nullptr;

void make_starting_call() {
  Call& call = *starting_call;
  try {
    call.run();
  } catch (...) {
    call.error = std::current_exception();
  }
}

}  // namespace

bool start_thread(const char* name, size_t stack_bytes, std::function<void()> run) {
  using Run = std::function<void()>;
  const auto enter = [](void* given) -> void* {
    (*std::unique_ptr<Run>(static_cast<Run*>(given)))();
    return nullptr;
  };
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_attr_setsigmask_np(&attributes, &blocked);

  auto* given = new Run(std::move(run));
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, enter, given) == 0;
  pthread_attr_destroy(&attributes);
  if (started) {
    pthread_setname_np(thread, name);
    pthread_detach(thread);
  } else {
    delete given;
  }
  return started;
}

size_t stack_room() {
  Stack& stack = current_stack;
  if (stack.lowest == 0) stack = stack_of_this_thread();
  // A coroutine library may have moved us off the thread's stack.
  const size_t room = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack.lowest;
  return room <= stack.bytes ? room : 0;
}

void call_on_own_stack(const std::function<void()>& run) {
  thread_local StackMemory spare;
  StackMemory memory = spare ? std::exchange(spare, nullptr) : map_stack();
  ucontext_t outer;
  ucontext_t inner;
  getcontext(&inner);
  inner.uc_stack = {.ss_sp = memory.get(), .ss_size = kOwnStackBytes};
  inner.uc_link = &outer;
  makecontext(&inner, make_starting_call, 0);

  Call call{run};
  starting_call = &call;
  const Stack left = std::exchange(current_stack, {reinterpret_cast<uintptr_t>(memory.get()), kOwnStackBytes});
  swapcontext(&outer, &inner);
  current_stack = left;
  starting_call = nullptr;
  spare = std::move(memory);
  if (call.error) std::rethrow_exception(call.error);
}

}  // namespace qd::runtime

#include "quadrants/python/python_host.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <optional>

namespace qd::python {
namespace {

std::atomic<std::atomic<uint32_t>*> interruptible = nullptr;
std::atomic<void (*)(int)> python_handler = nullptr;

void on_interrupt(int signal) {
  if (std::atomic<uint32_t>* stop = interruptible) *stop = 1;
  python_handler.load()(signal);
}

// Python acts on Ctrl-C only between bytecodes, so our handler goes in front of its own. Any call of signal.signal()
// removes ours again. A program with a handler of its own decides for itself, once the kernel has finished.
bool intercept_interrupts() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_interrupt) return true;
  if (action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL || (action.sa_flags & SA_SIGINFO) != 0) return false;
  // The wrappers in `signal` would run bytecode, and with it the handler of a signal that is pending.
  const py::module_ signal = py::module_::import("_signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"))) return false;
  python_handler = action.sa_handler;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
  return true;
}

thread_local std::optional<bool> is_main;

bool is_main_thread() {
  if (!is_main) is_main = gettid() == getpid();
  return *is_main;
}

// A forked child has a new main thread, and not the launch that the old one was in.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  is_main.reset();
  interruptible = nullptr;
});

}  // namespace

void PythonHost::print(std::string_view text) {
  const py::gil_scoped_acquire gil;
  py::print(text, py::arg("end") = "", py::arg("flush") = true);
}

void PythonHost::warn(std::string_view message, const Location& where) {
  const py::gil_scoped_acquire gil;
  py::module_::import("warnings")
      .attr("warn_explicit")(message, py::handle(PyExc_RuntimeWarning), where.file, where.line);
}

void PythonHost::watch(std::atomic<uint32_t>* stop) {
  if (!is_main_thread()) return;
  interruptible = nullptr;
  if (!stop) return;
  const py::gil_scoped_acquire gil;
  if (!intercept_interrupts()) return;
  interruptible = stop;
  // Ctrl-C may have come since Python last looked.
  if (PyOS_InterruptOccurred()) *stop = 1;
}

}  // namespace qd::python

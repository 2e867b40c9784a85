#include "quadrants/python/python_host.h"

#include <unistd.h>

#include <csignal>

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
void intercept_interrupts() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_interrupt || action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL ||
      (action.sa_flags & SA_SIGINFO) != 0) {
    return;
  }
  const py::gil_scoped_acquire gil;
  const py::module_ signal = py::module_::import("signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"))) return;
  python_handler = action.sa_handler;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

// A forked child has a new main thread, so the answer is kept only for the process that it was given in.
bool is_main_thread() {
  thread_local int answer = -1;
  static const int registered = pthread_atfork(nullptr, nullptr, [] { answer = -1; });
  if (answer < 0 && registered == 0) answer = gettid() == getpid();
  return answer == 1;
}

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
  if (stop) intercept_interrupts();
  interruptible = stop;
}

}  // namespace qd::python

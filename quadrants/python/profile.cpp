// What profilers and debuggers see: the profile, the progress of a trace, and which Python code is stepped through.
#include "quadrants/api/progress.h"
#include "quadrants/python/bindings.h"

namespace qd::python {
namespace {

// Python counts how often tracing has been suspended.
void suspend_tracing(bool suspends) {
  PyThreadState* thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030B0000
  suspends ? PyThreadState_EnterTracing(thread) : PyThreadState_LeaveTracing(thread);
#else
  thread->tracing += suspends ? 1 : -1;
  thread->cframe->use_tracing = thread->tracing == 0 && (thread->c_tracefunc || thread->c_profilefunc);
#endif
}

template <bool kSuspends>
py::object call_with_tracing(const py::function& function, const py::args& arguments) {
  suspend_tracing(kSuspends);
  PyObject* result = PyObject_CallObject(function.ptr(), arguments.ptr());
  suspend_tracing(!kSuspends);
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace

void bind_profile(py::module_& module) {
  namespace profile = runtime::profile;
  module.def("untraced", call_with_tracing<true>);
  module.def("traced", call_with_tracing<false>);
  module.def("set_profiling", [](bool is_on) { profile::is_on = is_on; });
  module.def("take_profile", [] {
    std::vector<profile::Record> records;
    {
      const py::gil_scoped_release released;
      records = profile::take();
    }
    py::list rows;
    for (const auto& [name, activity, track, start, seconds] : records)
      rows.append(py::make_tuple(name, static_cast<int>(activity), track, start, seconds));
    return rows;
  });
  module.def("as_launch", [](std::string_view kernel, const py::function& run) {
    const profile::Span span(profile::Activity::Launch, kernel);
    return run();
  });
  module.def("as_trace", [](std::string kernel, const py::function& run) {
    const Progress progress(profile::Activity::Trace, std::move(kernel));
    return run();
  });
}

}  // namespace qd::python

// The profile, and the progress of a trace.
#include "quadrants/api/progress.h"
#include "quadrants/python/bindings.h"

namespace qd::python {

void bind_profile(py::module_& module) {
  namespace profile = runtime::profile;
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

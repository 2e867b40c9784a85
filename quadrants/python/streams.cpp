#include "quadrants/python/streams.h"

namespace qd::python {
namespace {

using WithoutGil = py::call_guard<py::gil_scoped_release>;

struct Event {
  runtime::Event handle;
};

}  // namespace

void bind_streams(py::module_& module) {
  py::class_<Event>(module, "Event").def_property_readonly("handle", [](const Event& event) {
    return reinterpret_cast<uintptr_t>(event.handle.get());
  });
  py::class_<Queue>(module, "Queue")
      .def(py::init<std::shared_ptr<Runtime>>())
      .def(
          "make_stream",
          [](const Queue& queue) {
            return Queue{queue.runtime, queue.device().make_stream(runtime::Ordering::WithDevice)};
          },
          WithoutGil())
      .def_property_readonly(
          "handle", [](const Queue& queue) { return reinterpret_cast<uintptr_t>(queue.device().driver_stream()); })
      .def(
          "synchronize", [](const Queue& queue) { queue.device().synchronize(); }, WithoutGil())
      .def(
          "make_event", [](const Queue& queue) { return Event{queue.device().make_event()}; }, WithoutGil())
      .def(
          "record", [](const Queue& queue, const Event& event) { queue.device().record(event.handle); }, WithoutGil())
      .def(
          "wait_for", [](const Queue& queue, const Event& event) { queue.device().wait_for(event.handle); },
          WithoutGil())
      .def(
          "synchronize_with",
          [](const Queue& queue, const Event& event) { queue.device().synchronize_with(event.handle); }, WithoutGil());
}

}  // namespace qd::python

// Traced kernels and their explanations.
#include <pybind11/stl.h>

#include "quadrants/api/kernel.h"
#include "quadrants/core/ir/serialise.h"
#include "quadrants/python/bindings.h"

namespace qd::python {
namespace {

void bind_explanation(py::module_& module) {
  using Finding = Explanation::Finding;
  using Loop = Explanation::Loop;
  py::class_<Location>(module, "Location")
      .def_readonly("file", &Location::file)
      .def_readonly("line", &Location::line)
      .def_readonly("text", &Location::text);
  py::class_<Finding>(module, "Finding")
      .def_readonly("kind", &Finding::kind)
      .def_readonly("where", &Finding::where)
      .def_readonly("subject", &Finding::subject)
      .def_readonly("reason", &Finding::reason)
      .def_readonly("only_at_edges", &Finding::only_at_edges)
      .def_readonly("count", &Finding::count);
  py::class_<Loop>(module, "Loop")
      .def_readonly("kind", &Loop::kind)
      .def_readonly("where", &Loop::where)
      .def_readonly("depth", &Loop::depth)
      .def_readonly("lanes", &Loop::lanes)
      .def_readonly("reason", &Loop::reason)
      .def_readonly("findings", &Loop::findings);
  py::class_<Explanation>(module, "Explanation")
      .def_readonly("target", &Explanation::target)
      .def_readonly("loops", &Explanation::loops)
      .def_property_readonly("stages", [](const Explanation& explanation) {
        py::list stages;
        for (const auto& [name, seconds] : explanation.stages) stages.append(py::make_tuple(name, seconds));
        return stages;
      });
}

}  // namespace

void bind_kernels(py::module_& module) {
  py::class_<Launchable, std::shared_ptr<Launchable>>(module, "Launchable");  // NOLINT(bugprone-unused-raii)
  py::class_<Kernel, Launchable, std::shared_ptr<Kernel>>(module, "Kernel")
      .def(py::init([](std::shared_ptr<Runtime> runtime, std::string_view traced, bool fast_math) {
        return std::make_shared<Kernel>(std::move(runtime), ir::function_from_bytes(traced), fast_math);
      }))
      .def("to_bytes", [](const Kernel& kernel) { return py::bytes(ir::to_bytes(kernel.traced())); })
      .def_property_readonly("came_from_cache", &Kernel::came_from_cache);
  bind_explanation(module);
}

}  // namespace qd::python

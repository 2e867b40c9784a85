// Traced kernels, their explanations, and the disk cache.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "quadrants/api/disk_cache.h"
#include "quadrants/api/kernel.h"
#include "quadrants/codegen/hash.h"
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

void bind_cache(py::module_& module) {
  module.def("default_cache_folder", [] { return py::bytes(default_cache_folder()); });
  module.def("digest", [](std::string_view bytes) { return codegen::blake3({bytes}); });
  module.def("uses_cache", [](const Runtime& runtime) { return uses_cache(runtime.compile_options()); });
  module.def("cache_of", [](const Runtime& runtime) { return runtime.compile_options().cache; });
  py::class_<CacheOptions>(module, "Cache")
      .def(py::init([](const py::bytes& folder, uint64_t max_bytes) {
        // The program may change its working directory.
        std::error_code ignored;
        return CacheOptions{std::filesystem::absolute(std::string(folder), ignored), max_bytes};
      }))
      .def("load",
           [](const CacheOptions& options, std::string_view description) -> std::optional<py::bytes> {
             return DiskCache(options).load(DiskCache::Key(description));
           })
      .def("store", [](const CacheOptions& options, std::string_view description,
                       std::string_view bytes) { return DiskCache(options).store(DiskCache::Key(description), bytes); })
      .def("size", [](const CacheOptions& options) { return DiskCache(options).size(); })
      .def("clear", [](const CacheOptions& options) { return DiskCache(options).clear(); });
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
  bind_cache(module);
}

}  // namespace qd::python

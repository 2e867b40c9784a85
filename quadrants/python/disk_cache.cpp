#include "quadrants/python/disk_cache.h"

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "quadrants/api/cached_compile.h"
#include "quadrants/api/disk_cache.h"
#include "quadrants/api/runtime.h"
#include "quadrants/codegen/hash.h"

namespace qd::python {

void bind_disk_cache(py::module_& module) {
  module.def("default_cache_folder", [] { return py::bytes(default_cache_folder()); });
  module.def("digest", [](std::string_view bytes) { return codegen::blake3({bytes}); });
  module.def("uses_cache", [](const Runtime& runtime) { return uses_cache(runtime.compile_options()); });
  py::class_<CacheOptions>(module, "Cache")
      .def(py::init([](const py::bytes& folder, uint64_t max_bytes) {
        // The program may change its working directory.
        std::error_code ignored;
        return CacheOptions{std::filesystem::absolute(std::string(folder), ignored), max_bytes};
      }))
      .def_readonly("folder", &CacheOptions::folder)
      .def("load",
           [](const CacheOptions& options, std::string_view description) -> std::optional<py::bytes> {
             return DiskCache(options).load(DiskCache::Key(description));
           })
      .def("store", [](const CacheOptions& options, std::string_view description,
                       std::string_view bytes) { return DiskCache(options).store(DiskCache::Key(description), bytes); })
      .def("size", [](const CacheOptions& options) { return DiskCache(options).size(); })
      .def("clear", [](const CacheOptions& options) { return DiskCache(options).clear(); });
}

}  // namespace qd::python

// Runtimes, and the memory on their devices.

#include <fmt/format.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "quadrants/api/runtime.h"
#include "quadrants/api/storage.h"
#include "quadrants/core/ir/text.h"
#include "quadrants/python/bindings.h"
#include "quadrants/python/elements.h"
#include "quadrants/runtime/cpu/cpu_device.h"
#include "quadrants/runtime/cpu/strided_copy.h"
#include "quadrants/runtime/cpu/workers.h"

namespace qd::python {
namespace {

using py::literals::operator""_a;
using runtime::Direction;
using runtime::GpuInfo;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

void bind_runtime(py::module_& module) {
  module.def("best_cpu_target", [] { return runtime::best_host_level().name; });
  module.def("usable_cores", runtime::usable_cores);
  py::class_<GpuInfo>(module, "Gpu")
      .def(py::init([](bool nvidia, int index) {
             return runtime::find_gpu(nvidia ? GpuVendor::Nvidia : GpuVendor::Amd, index);
           }),
           "nvidia"_a, "index"_a)
      .def_readonly("name", &GpuInfo::name)
      .def_readonly("driver", &GpuInfo::driver)
      .def_property_readonly("target", [](const GpuInfo& gpu) { return gpu.target.name; })
      .def_readonly("clock_kilohertz", &GpuInfo::clock_kilohertz)
      .def_readonly("capability", &GpuInfo::capability)
      .def_readonly("index", &GpuInfo::index)
      .def_readonly("shared_bytes_per_block", &GpuInfo::shared_bytes_per_block);

  py::class_<CompileOptions>(module, "CompileOptions")
      .def(py::init())
      .def_readwrite("target", &CompileOptions::target)
      .def_readwrite("lanes", &CompileOptions::lanes)
      .def_readwrite("gpu_block_size", &CompileOptions::gpu_block_size)
      .def_readwrite("gpu_traps", &CompileOptions::gpu_traps)
      .def_readwrite("threads", &CompileOptions::threads)
      .def_readwrite("cache", &CompileOptions::cache)
      .def_readwrite("verify", &CompileOptions::verify)
      .def_readwrite("dumped_stages", &CompileOptions::dumped_stages)
      .def_readwrite("gpu_dump_folder", &CompileOptions::gpu_dump_folder);

  py::class_<Runtime, std::shared_ptr<Runtime>>(module, "Runtime")
      .def(py::init([](std::optional<GpuInfo> gpu, int threads, uint64_t seed, bool waits, CompileOptions compile) {
             return std::make_shared<Runtime>(
                 Runtime::Options{std::move(gpu), threads, seed, waits, std::move(compile)});
           }),
           "gpu"_a, "threads"_a, "random_seed"_a, "waits_for_each_launch"_a, "compile"_a)
      .def_property_readonly("target", [](const Runtime& runtime) { return runtime.compile_options().target; })
      .def_property_readonly("is_lost", [](Runtime& runtime) { return runtime.device().is_lost(); })
      .def("reconfigure", &Runtime::reconfigure)
      .def("synchronize", [](Runtime& runtime) { runtime.device().synchronize(); }, WithoutGil());

  module.def("compile_ir", [](std::string_view text, std::string target) {
    const Artifact artifact = [&] {
      const py::gil_scoped_release released;
      ir::Function function = ir::parse(text);
      return compile(function, {.target = std::move(target)});
    }();
    return to_bytes(artifact.image.bytes);
  });

  // Python itself ignores an exception at exit. This runs after all else has been flushed and closed.
  module.def("exit_with_failure", [] {
    Py_AtExit([] {
      std::fflush(nullptr);
      std::_Exit(1);
    });
  });
}

// `host` is one contiguous block, which stands for the bytes from `offset` on.
void transfer(const Storage& storage, int64_t offset, const py::buffer& host, Direction direction) {
  const py::buffer_info block = host.request(direction == Direction::ToHost);
  const int64_t bytes = block.size * block.itemsize;
  if (offset < 0 || bytes > storage.bytes - offset || !PyBuffer_IsContiguous(block.view(), 'C'))
    throw py::value_error("this copy does not fit the storage");
  std::byte* own = storage.buffer.get() + offset;
  auto* other = static_cast<std::byte*>(block.ptr);
  const py::gil_scoped_release released;
  storage.device().copy(direction == Direction::ToHost ? other : own, direction == Direction::ToHost ? own : other,
                        bytes, direction);
}

void copy_array(const py::buffer& to, const py::buffer& from, int threads) {
  const py::buffer_info target = to.request(true);
  const py::buffer_info source = from.request();
  if (target.shape != source.shape || target.itemsize != source.itemsize)
    throw py::value_error("these arrays differ in shape or type");
  std::vector<runtime::CopyAxis> axes;
  axes.reserve(target.shape.size());
  for (size_t axis = 0; axis < target.shape.size(); ++axis)
    axes.push_back({target.shape[axis], target.strides[axis], source.strides[axis]});
  const py::gil_scoped_release released;
  runtime::strided_copy(static_cast<std::byte*>(target.ptr), static_cast<const std::byte*>(source.ptr), std::move(axes),
                        target.itemsize, threads);
}

void bind_storage(py::module_& module) {
  module.def("copy_array", copy_array);
  py::class_<Storage>(module, "Storage")
      .def(py::init<std::shared_ptr<Runtime>, Type, std::vector<int64_t>, size_t, const std::vector<size_t>&>(),
           WithoutGil())
      .def_static(
          "unfilled",
          [](std::shared_ptr<Runtime> runtime, Type type, std::vector<int64_t> extents,
             const std::vector<size_t>& order) {
            return Storage(std::move(runtime), type, std::move(extents), 0, order, runtime::Contents::Unspecified);
          },
          WithoutGil())
      .def("view",
           [](const Storage& whole, int64_t offset, Type type, std::vector<int64_t> extents,
              std::vector<int64_t> strides, size_t element_rank) {
             return Storage(whole, offset, type, std::move(extents), std::move(strides), element_rank);
           })
      .def_readonly("bytes", &Storage::bytes)
      .def_property_readonly("address",
                             [](const Storage& storage) { return reinterpret_cast<uintptr_t>(storage.buffer.get()); })
      .def_property_readonly("strides", [](const Storage& storage) { return py::tuple(py::cast(storage.strides)); })
      .def_property_readonly("on_host", [](const Storage& storage) { return storage.device().is_host; })
      .def("read", [](const Storage& storage, int64_t offset,
                      const py::buffer& into) { transfer(storage, offset, into, Direction::ToHost); })
      .def("write", [](const Storage& storage, int64_t offset,
                       const py::buffer& from) { transfer(storage, offset, from, Direction::ToDevice); })
      .def(
          "clear", [](const Storage& storage) { storage.device().clear(storage.buffer.get(), storage.bytes); },
          WithoutGil())
      .def(
          "copy_bytes_from",
          [](const Storage& to, const Storage& from) {
            if (to.bytes != from.bytes || to.runtime != from.runtime)
              throw py::value_error("this copy does not fit the storage");
            to.device().copy(to.buffer.get(), from.buffer.get(), to.bytes, Direction::Within);
          },
          WithoutGil())
      .def_property_readonly("__array_interface__", [](const Storage& storage) {
        if (!storage.device().is_host) throw py::attribute_error("this storage is on a GPU");
        // Only the size is given, since this protocol cannot name all our types.
        return py::dict("version"_a = 3, "typestr"_a = fmt::format("<u{}", size_of(storage.type)),
                        "data"_a = py::make_tuple(reinterpret_cast<uintptr_t>(storage.buffer.get()), false),
                        "shape"_a = py::tuple(py::cast(storage.extents)),
                        "strides"_a = py::tuple(py::cast(storage.strides)));
      });
}

}  // namespace

void bind_devices(py::module_& module) {
  bind_runtime(module);
  bind_storage(module);
  bind_elements(module);
}

}  // namespace qd::python

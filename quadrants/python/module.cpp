#include "quadrants/api/log.h"
#include "quadrants/api/runtime.h"
#include "quadrants/api/storage.h"
#include "quadrants/core/error.h"
#include "quadrants/python/bindings.h"
#include "quadrants/runtime/errors.h"

namespace qd::python {
namespace {

void set_error(const char* class_name, const std::exception& error) {
  py::set_error(py::module_::import("quadrants.lang.exception").attr(class_name), error.what());
}

void translate(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const CompileError& error) {
    constexpr std::array kNames{"QuadrantsCompilationError", "QuadrantsSyntaxError", "QuadrantsTypeError",
                                "QuadrantsIndexError"};
    set_error(kNames.at(static_cast<size_t>(error.kind())), error);
  } catch (const KernelFailure& error) {
    set_error(error.kind() == SiteKind::Bounds     ? "QuadrantsBoundsError"
              : error.kind() == SiteKind::Division ? "QuadrantsZeroDivisionError"
                                                   : "QuadrantsAssertionError",
              error);
  } catch (const Interrupted&) {
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const ArgumentError& error) {
    set_error("QuadrantsArgumentError", error);
  } catch (const RuntimeError& error) {
    set_error("QuadrantsRuntimeError", error);
  }
}

void bind_runtime(py::module_& module) {
  py::class_<Runtime, std::shared_ptr<Runtime>>(module, "Runtime")
      .def(py::init([](int threads, uint64_t random_seed, std::string cpu_level, int lanes, bool verify,
                       std::vector<std::string> dumped_stages) {
        return std::make_shared<Runtime>(
            Runtime::Options{threads, random_seed, std::move(cpu_level), lanes, verify, std::move(dumped_stages)});
      }))
      .def_property_readonly("target", &Runtime::target);

  py::class_<Storage>(module, "Storage")
      .def(py::init([](Runtime& runtime, Type type, std::vector<int64_t> extents, size_t element_rank,
                       const std::vector<size_t>& order) {
        return Storage(runtime.device(), type, std::move(extents), element_rank, order);
      }))
      .def_property_readonly("__array_interface__", [](const Storage& storage) {
        const char kind = storage.type == Type::U1 ? 'b' : name_of(storage.type)[0];
        using py::literals::operator""_a;
        return py::dict("version"_a = 3, "typestr"_a = fmt::format("<{}{}", kind, size_of(storage.type)),
                        "data"_a = py::make_tuple(reinterpret_cast<uintptr_t>(storage.buffer.get()), false),
                        "shape"_a = py::tuple(py::cast(storage.extents)),
                        "strides"_a = py::tuple(py::cast(storage.strides)));
      });
}

}  // namespace

void set_python_error() { py::detail::try_translate_exceptions(); }

}  // namespace qd::python

PYBIND11_MODULE(_core, module) {
  using namespace qd;
  using namespace qd::python;
  py::register_local_exception_translator(
      [](std::exception_ptr thrown) { translate(thrown); });  // NOLINT(performance-*)

  py::list types;
  for (const TypeInfo& type : kTypes) types.append(type.name);
  module.attr("TYPES") = types;
  module.def("promote", promote);
  module.def("set_log_level", [](const std::string& level) { logger().set_level(spdlog::level::from_str(level)); });
  module.def("log", [](const std::string& level, std::string_view text) {
    logger().log(spdlog::level::from_str(level), "{}", text);
  });

  bind_runtime(module);
  bind_builder(module);
  bind_plan(module);
  bind_launcher(module);
}

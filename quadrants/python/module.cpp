#include "quadrants/api/loaded_module.h"
#include "quadrants/api/log.h"
#include "quadrants/api/runtime.h"
#include "quadrants/api/storage.h"
#include "quadrants/core/error.h"
#include "quadrants/python/bindings.h"
#include "quadrants/python/disk_cache.h"
#include "quadrants/python/streams.h"
#include "quadrants/python/values.h"
#include "quadrants/runtime/errors.h"
#include "quadrants/runtime/threads.h"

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
  } catch (const ModuleError& error) {
    set_error("QuadrantsModuleError", error);
  } catch (const DeviceError& error) {
    set_error("QuadrantsDeviceError", error);
  } catch (const RuntimeError& error) {
    set_error("QuadrantsRuntimeError", error);
  }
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
  module.attr("OPERATORS") = operator_arities();
  module.def("with_enough_stack",
             [](const py::function& run) { return runtime::with_enough_stack([&] { return run(); }); });
  module.def("promote", promote);
  module.def("set_log_level", [](const std::string& level) { logger().set_level(spdlog::level::from_str(level)); });
  module.def("log", [](const std::string& level, std::string_view text) {
    logger().log(spdlog::level::from_str(level), "{}", text);
  });

  bind_devices(module);
  bind_streams(module);
  bind_kernels(module);
  bind_disk_cache(module);
  bind_builder(module);
  bind_exchange(module);
  bind_plan(module);
  bind_launcher(module);
  bind_autodiff(module);
  bind_graph(module);
  bind_fused_calls(module);
  bind_modules(module);
  bind_profile(module);
}

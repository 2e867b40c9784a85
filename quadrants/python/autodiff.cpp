// Makes kernels from the derivatives of traced ones.
#include "quadrants/core/autodiff/autodiff.h"

#include "quadrants/api/kernel.h"
#include "quadrants/python/bindings.h"
#include "quadrants/python/interception.h"

namespace qd::python {
namespace {

using SharedRuntime = std::shared_ptr<Runtime>;

ad::Options for_runtime(ad::Options options, Runtime& runtime) {
  options.in_order = runtime.compile_options().in_order && runtime.device().is_host;
  return options;
}

template <ir::Function (*Derive)(ir::Function, const ad::Options&)>
std::shared_ptr<Kernel> derive(const Kernel& kernel, const SharedRuntime& runtime, const ad::Options& options,
                               bool fast_math) {
  return std::make_shared<Kernel>(runtime, Derive(kernel.traced(), for_runtime(options, *runtime)), fast_math);
}

py::tuple recording_of(const Kernel& kernel, const SharedRuntime& runtime, const ad::Options& options, bool fast_math,
                       ir::ArrayId sums, uint32_t offset_slot, bool strict) {
  ad::Recording made = ad::record(kernel.traced(), for_runtime(options, *runtime), {sums, offset_slot}, strict);
  const auto compilable = [&](ir::Function& function) {
    return std::make_shared<Kernel>(runtime, std::move(function), fast_math);
  };
  return py::make_tuple(compilable(made.forward), made.reverse ? compilable(*made.reverse) : nullptr, made.checksums,
                        made.uses);
}

}  // namespace

void bind_autodiff(py::module_& module) {
  py::class_<ad::Options>(module, "DerivativeOptions")
      .def(py::init([](std::map<ir::ArrayId, ir::ArrayId> derivatives, bool check_bounds, int64_t tape_bytes) {
        return ad::Options{
            .derivatives = std::move(derivatives), .check_bounds = check_bounds, .tape_bytes = tape_bytes};
      }));
  py::class_<ad::ArrayUse>(module, "ArrayUse")
      .def_readonly("needed", &ad::ArrayUse::needed)
      .def_readonly("read_first", &ad::ArrayUse::read_first)
      .def_readonly("written", &ad::ArrayUse::written)
      .def_readonly("elementwise", &ad::ArrayUse::elementwise)
      .def_readonly("moves_on", &ad::ArrayUse::moves_on);
  module.def("forward_of", derive<ad::forward>)
      .def("reverse_of", derive<ad::reverse>)
      .def("recording_of", recording_of);
  module.def("intercept_launches", [](py::handle interceptor) {
    Py_XSETREF(launch_interceptor, interceptor.is_none() ? nullptr : Py_NewRef(interceptor.ptr()));
  });
}

}  // namespace qd::python

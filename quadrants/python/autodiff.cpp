// Makes kernels from the derivatives of traced ones.
#include "quadrants/core/autodiff/autodiff.h"

#include <algorithm>
#include <utility>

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

// Whether two parameters are one array is known only when a launch asks for a variant.
class ReverseKernel : public Kernel {
 public:
  ReverseKernel(SharedRuntime runtime, ir::Function reverse, bool fast_math, ir::Function primal, ad::Options options)
      : Kernel(std::move(runtime), std::move(reverse), fast_math),
        primal_(std::move(primal)),
        options_(std::move(options)) {}

 private:
  const Variant& add_variant(std::span<const Layout> layouts, runtime::Host& host) override {
    size_t parameter = 0;
    const auto is_repeated = [&](const Layout& each) { return each.alias_of != parameter++ && !each.shifted; };
    if (std::ranges::any_of(layouts, is_repeated)) ad::require_separate(primal_, options_, layouts);
    return Kernel::add_variant(layouts, host);
  }

  ir::Function primal_;
  ad::Options options_;
};

struct DerivedKernels : ad::Derived {
  std::shared_ptr<Kernel> forward_kernel;
  std::shared_ptr<Kernel> footprints_kernel;
  std::shared_ptr<Kernel> rehearsal_kernel;
  std::shared_ptr<Kernel> reverse_kernel;
};

DerivedKernels compilable(ad::Derived derived, const SharedRuntime& runtime, bool fast_math) {
  const auto take = [&](std::optional<ir::Function>& function) {
    return function ? std::make_shared<Kernel>(runtime, std::move(*function), fast_math) : nullptr;
  };
  DerivedKernels made{std::move(derived)};
  made.forward_kernel = take(made.forward);
  made.footprints_kernel = take(made.footprints);
  made.rehearsal_kernel = take(made.rehearsal);
  made.reverse_kernel = take(made.reverse);
  return made;
}

std::shared_ptr<Kernel> forward_of(const Kernel& kernel, const SharedRuntime& runtime, const ad::Options& options,
                                   bool fast_math) {
  return std::make_shared<Kernel>(runtime, ad::forward(kernel.traced(), for_runtime(options, *runtime)), fast_math);
}

DerivedKernels reverse_of(const Kernel& kernel, const SharedRuntime& runtime, ad::Options options, bool fast_math) {
  options = for_runtime(std::move(options), *runtime);
  ad::Derived derived = ad::reverse(kernel.traced(), options);
  if (!options.repeats.empty()) return compilable(std::move(derived), runtime, fast_math);
  ir::Function reverse = std::exchange(derived.reverse, std::nullopt).value();
  DerivedKernels made = compilable(std::move(derived), runtime, fast_math);
  made.reverse_kernel =
      std::make_shared<ReverseKernel>(runtime, std::move(reverse), fast_math, kernel.traced(), std::move(options));
  return made;
}

DerivedKernels recording_of(const Kernel& kernel, const SharedRuntime& runtime, ad::Options options, bool fast_math,
                            ir::ArrayId sums, uint32_t offset_slot, bool strict,
                            const std::optional<std::vector<ad::Companion>>& companions) {
  if (companions) options.companions.emplace(companions->begin(), companions->end());
  return compilable(ad::record(kernel.traced(), for_runtime(std::move(options), *runtime), {sums, offset_slot}, strict),
                    runtime, fast_math);
}

std::set<ir::ArrayId> written_by(const Kernel& kernel) {
  std::set<ir::ArrayId> arrays;
  for (const ir::Node& node : kernel.traced().nodes) {
    if (ir::is_write(node.op)) arrays.insert(node.imm);
  }
  return arrays;
}

}  // namespace

void bind_autodiff(py::module_& module) {
  py::class_<ad::Options>(module, "DerivativeOptions")
      .def(py::init([](std::map<ir::ArrayId, ir::ArrayId> derivatives, bool check_bounds, int64_t tape_bytes) {
        return ad::Options{
            .derivatives = std::move(derivatives), .check_bounds = check_bounds, .tape_bytes = tape_bytes};
      }))
      .def_readonly("derivatives", &ad::Options::derivatives)
      .def_readwrite("repeats", &ad::Options::repeats);
  py::enum_<ad::Factor>(module, "Factor").value("VALUES", ad::Factor::Values).value("VECTORS", ad::Factor::Vectors);
  py::class_<ad::ArrayUse>(module, "ArrayUse")
      .def_readonly("needed", &ad::ArrayUse::needed)
      .def_readonly("read_first", &ad::ArrayUse::read_first)
      .def_readonly("written", &ad::ArrayUse::written)
      .def_readonly("reads_at", &ad::ArrayUse::reads_at)
      .def_readonly("writes_at", &ad::ArrayUse::writes_at);
  py::class_<ad::Doubt>(module, "Doubt")
      .def_readonly("array", &ad::Doubt::array)
      .def_readonly("is_replayed", &ad::Doubt::is_replayed);
  py::class_<DerivedKernels>(module, "Derived")
      .def_readonly("forward", &DerivedKernels::forward_kernel)
      .def_readonly("footprints", &DerivedKernels::footprints_kernel)
      .def_readonly("rehearsal", &DerivedKernels::rehearsal_kernel)
      .def_readonly("reverse", &DerivedKernels::reverse_kernel)
      .def_readonly("companions", &DerivedKernels::companions)
      .def_readonly("doubts", &DerivedKernels::doubts)
      .def_readonly("uses", &DerivedKernels::uses)
      .def_readonly("checksums", &DerivedKernels::checksums)
      .def_readonly("bounds", &DerivedKernels::bounds);
  module.def("forward_of", forward_of).def("reverse_of", reverse_of).def("recording_of", recording_of);
  module.def("written_by", written_by);
  module.def("intercept_launches", [](py::handle interceptor) {
    Py_XSETREF(launch_interceptor, interceptor.is_none() ? nullptr : Py_NewRef(interceptor.ptr()));
  });
}

}  // namespace qd::python

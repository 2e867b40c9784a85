// Exported modules: writing, describing and loading them.
#include <pybind11/stl/filesystem.h>

#include "quadrants/api/exporter.h"
#include "quadrants/api/loaded_module.h"
#include "quadrants/python/plan.h"
#include "quadrants/python/python_host.h"

namespace qd::python {
namespace {

using Extents = std::vector<int64_t>;

auto with_os_errors(const std::filesystem::path& path, const auto& use) {
  try {
    const py::gil_scoped_release released;
    return use();
  } catch (const std::system_error& error) {
    const auto name = py::reinterpret_steal<py::object>(PyUnicode_DecodeFSDefault(path.c_str()));
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, name.ptr());
    throw py::error_already_set();
  }
}

// Enums cross as their numbers, which aot/terms.py names.
void bind_contents(py::module_& module) {
  using namespace aot;
  py::class_<Parameter>(module, "ModuleParameter")
      .def(py::init<std::string, Type, Extents, bool, uint32_t>())
      .def_readonly("name", &Parameter::name)
      .def_readonly("type", &Parameter::type)
      .def_readonly("shape", &Parameter::shape)
      .def_readonly("is_array", &Parameter::is_array)
      .def_readonly("rank", &Parameter::rank);
  py::class_<Result>(module, "ModuleResult")
      .def(py::init(
          [](uint8_t kind, std::string name, std::optional<Type> type, Extents shape, std::vector<Result> parts) {
            return Result{Result::Kind{kind}, std::move(name), type.value_or(Type::Void), std::move(shape),
                          std::move(parts)};
          }))
      .def_property_readonly("kind", [](const Result& result) { return static_cast<int>(result.kind); })
      .def_readonly("name", &Result::name)
      .def_readonly("type", &Result::type)
      .def_readonly("shape", &Result::shape)
      .def_readonly("parts", &Result::parts);
  py::class_<Field>(module, "ModuleField")
      .def_readonly("name", &Field::name)
      .def_readonly("type", &Field::type)
      .def_readonly("extents", &Field::extents)
      .def_readonly("strides", &Field::strides)
      .def_readonly("origin", &Field::origin)
      .def_property_readonly("saved_bytes", [](const Field& field) { return field.contents.size(); });
  py::class_<Build>(module, "ModuleBuild")
      .def_readonly("target", &Build::target)
      .def_property_readonly("arrays", [](const Build& build) { return build.signature.arrays.size(); })
      .def_property_readonly("inputs",
                             [](const Build& build) {
                               py::list inputs;
                               for (const auto& [source, value, place] : build.inputs) {
                                 inputs.append(py::make_tuple(static_cast<int>(source), value, place));
                               }
                               return inputs;
                             })
      .def_property_readonly("variant_bytes", [](const Build& build) {
        py::list sizes;
        for (const Variant& variant : build.variants) sizes.append(variant.artifact.size());
        return sizes;
      });
  py::class_<aot::Kernel>(module, "ModuleKernel")
      .def_readonly("name", &aot::Kernel::name)
      .def_readonly("parameters", &aot::Kernel::parameters)
      .def_readonly("result", &aot::Kernel::result)
      .def_readonly("builds", &aot::Kernel::builds);
  py::class_<Module>(module, "ModuleContents")
      .def_readonly("producer", &Module::producer)
      .def_readonly("fields", &Module::fields)
      .def_readonly("kernels", &Module::kernels);
}

aot::Build compile_build(Exporter& exporter, const Kernel& kernel, const Plan& plan, const std::string& target,
                         const std::vector<std::tuple<uint8_t, uint64_t, uint32_t>>& inputs,
                         const std::vector<py::tuple>& examples, bool fast_math) {
  std::vector<aot::Input> converted;
  converted.reserve(inputs.size());
  for (const auto& [source, value, place] : inputs) converted.push_back({aot::Input::Source{source}, value, place});
  std::vector<aot::Layouts> layouts;
  layouts.reserve(examples.size());
  for (const py::tuple& arguments : examples) {
    layouts.push_back(plan.layouts(PySequence_Fast_ITEMS(arguments.ptr()), gpu_target_named(target) != nullptr));
  }
  CompileOptions options = kernel.runtime().compile_options();
  options.fast_math = fast_math;
  options.target = target;
  PythonHost host;
  return exporter.compile(kernel.traced(), std::move(options), std::move(converted), layouts, host);
}

void bind_exporting(py::module_& module) {
  module.def("expand_targets", [](const std::vector<std::string>& names) { return expand_targets(names); });
  module.def("array_names", [](const Launchable& kernel) {
    py::list names;
    for (const Signature::Array& array : kernel.signature().arrays) names.append(array.name);
    return names;
  });
  py::class_<Exporter>(module, "Exporter")
      .def(py::init<std::string>())
      .def("add_field", &Exporter::add_field, py::call_guard<py::gil_scoped_release>())
      .def("compile", compile_build)
      .def("add_kernel",
           [](Exporter& exporter, std::string name, std::vector<aot::Parameter> parameters, aot::Result result,
              std::vector<aot::Build> builds) {
             exporter.add_kernel({std::move(name), std::move(parameters), std::move(result), std::move(builds)});
           })
      .def("write", [](Exporter& exporter, const std::filesystem::path& path) {
        with_os_errors(path, [&] { aot::write_module_file(path, exporter.finish()); });
      });
}

void bind_loading(py::module_& module) {
  py::class_<ModuleSource>(module, "ModuleSource")
      .def(py::init([](const std::filesystem::path& path) {
        return with_os_errors(path, [&] { return ModuleSource::from_file(path); });
      }))
      .def_readonly("version", &ModuleSource::version)
      .def_readonly("contents", &ModuleSource::module);
  py::class_<LoadedModule>(module, "LoadedModule")
      .def(py::init([](const std::shared_ptr<Runtime>& runtime, const std::filesystem::path& path,
                       const std::map<std::string, const Storage*>& storages) {
        std::map<std::string, SuppliedField> supplied;
        for (const auto& [name, given] : storages) {
          supplied[name] = {given->buffer, given->type, given->extents, given->strides};
        }
        return with_os_errors(path, [&] { return LoadedModule(runtime, ModuleSource::from_file(path), supplied); });
      }))
      .def_property_readonly("contents", &LoadedModule::module)
      .def("build", &LoadedModule::build, py::return_value_policy::reference_internal)
      .def("instantiate", &LoadedModule::instantiate)
      .def("storage", &LoadedModule::storage);
}

}  // namespace

void bind_modules(py::module_& module) {
  bind_contents(module);
  bind_exporting(module);
  bind_loading(module);
}

}  // namespace qd::python

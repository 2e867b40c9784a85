#include "quadrants/python/plan.h"

#include <alloca.h>
#include <pybind11/native_enum.h>

#include <algorithm>
#include <numeric>

#include "quadrants/python/foreign_arrays.h"
#include "quadrants/python/python_host.h"
#include "quadrants/python/values.h"

// Not a function, whose frame would take the memory with it.
#define STACK_SPAN(T, count) std::span(static_cast<T*>(alloca((count) * sizeof(T))), (count))  // NOLINT(bugprone-*)

namespace qd::python {

// One walk through the steps. It holds what it has fetched until the launch is over.
class Plan::Binding {
 public:
  Binding(const Plan& plan, std::span<PyObject*> objects, std::span<uint64_t> slots, std::span<ArrayView> arrays,
          ForeignArrays& foreign)
      : slots(slots), arrays(arrays), foreign(foreign), steps_(plan.steps_), objects_(objects) {
    std::ranges::copy(plan.fixed_arrays_, arrays.begin());
  }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() {
    for (PyObject* object : objects_.first(fetched_)) Py_XDECREF(object);
  }

  int64_t first_failure(PyObject* const* arguments, bool fresh) {
    for (const Step& step : steps_) {
      PyObject* object = objects_[fetched_++] = fetch(step, arguments);
      const bool passes_value = step.test >= Test::Scalars;
      if ((passes_value || !fresh) && !(object ? holds(step, object) : step.test == Test::Absent)) return fetched_ - 1;
    }
    return -1;
  }

  const std::span<uint64_t> slots;
  const std::span<ArrayView> arrays;
  ForeignArrays& foreign;

 private:
  // A new reference, or null.
  PyObject* fetch(const Step& step, PyObject* const* arguments) const {
    switch (step.source) {
      case Source::Argument:
        return Py_NewRef(arguments[step.parent]);
      case Source::Global:
        return Py_XNewRef(PyDict_GetItemWithError(step.holder, step.key));
      case Source::Cell:
        return Py_XNewRef(PyCell_GET(step.holder));
      case Source::Constant:
        return Py_NewRef(step.holder);
      default:
        break;
    }
    PyObject* parent = objects_[step.parent];
    if (!parent || step.source == Source::Again) return Py_XNewRef(parent);
    PyObject* object =
        step.source == Source::Item ? PyObject_GetItem(parent, step.key) : PyObject_GetAttr(parent, step.key);
    // The trace will meet the error again, and can say where.
    if (!object) PyErr_Clear();
    return object;
  }

  bool bind_own_array(const Step& step, py::handle object) const {
    // A plain cast would look the type up on every call.
    static const auto* const type = py::detail::get_type_info(typeid(Storage));
    py::detail::type_caster_generic caster(type);
    if (object.is_none() || !caster.load(object, false)) return false;
    const Storage& storage = *static_cast<const Storage*>(caster.value);
    arrays[step.number] = storage.view();
    return storage.type == step.type && std::ssize(storage.extents) == step.rank &&
           storage.element_rank == step.shape.size();
  }

  bool elements_match(const Step& step) const {
    return std::ranges::equal(step.shape, std::span(arrays[step.number].extents, step.rank).last(step.shape.size()));
  }

  bool holds(const Step& step, PyObject* object) const {
    switch (step.test) {
      case Test::Nothing:
        return true;
      case Test::Absent:
        return false;
      case Test::Identical:
        return object == step.expected;
      case Test::SameAsStep:
        return object == objects_[step.number];
      case Test::Equal:
        return same_value(object, step.expected);
      case Test::OfType:
        return reinterpret_cast<PyObject*>(Py_TYPE(object)) == step.expected;
      case Test::Length:
        return PyObject_Size(object) == step.number;
      case Test::Contents:
        return same_contents(object, step.expected);
      case Test::Scalars: {
        uint64_t* words = &slots[step.number];
        return read_scalars(object, step.type, step.shape, words);
      }
      case Test::NumPyArray:
        return view_numpy_array(object, step.type, step.rank, arrays[step.number]) && elements_match(step);
      case Test::OwnArray:
        return bind_own_array(step, object) && elements_match(step);
      case Test::ForeignArray:
        return foreign.bind(*step.library, object, step.type, step.rank, step.number, arrays[step.number]) &&
               elements_match(step);
    }
    return false;
  }

  const std::vector<Step>& steps_;
  std::span<PyObject*> objects_;
  int64_t fetched_ = 0;
};

Plan::Plan(std::shared_ptr<Kernel> kernel, std::vector<Step> steps, const std::vector<const Storage*>& fields,
           PyObject* convert_results)
    : kernel_(std::move(kernel)), steps_(std::move(steps)), convert_results_(convert_results) {
  for (const Storage* storage : fields) fixed_arrays_.push_back(storage ? storage->view() : ArrayView{});
  for (Step& step : steps_) {
    if (step.test != Test::ForeignArray) continue;
    step.library = &py::handle(step.expected).cast<const ArrayLibrary&>();
    ++foreign_arrays_;
    foreign_axes_ += step.rank;
  }
}

template <class Use>
auto Plan::with_binding(Use use) const {
  const auto objects = STACK_SPAN(PyObject*, steps_.size());
  const auto slots = STACK_SPAN(uint64_t, kernel_->signature().slots);
  const auto arrays = STACK_SPAN(ArrayView, fixed_arrays_.size());
  const auto entries = STACK_SPAN(ForeignArrays::Entry, foreign_arrays_);
  const auto words = STACK_SPAN(int64_t, 2 * foreign_axes_);
  ForeignArrays foreign(entries, words);
  Binding binding(*this, objects, slots, arrays, foreign);
  return use(binding);
}

int64_t Plan::mismatch(PyObject* const* arguments) const {
  return with_binding([&](Binding& binding) { return binding.first_failure(arguments, false); });
}

py::tuple Plan::compile(PyObject* const* arguments, const std::string& target) const {
  Listing listing;
  const Artifact artifact = with_binding([&](Binding& binding) {
    if (binding.first_failure(arguments, true) >= 0) throw py::value_error(kChangedWhileCompiling);
    PythonHost host;
    return kernel_->compile_for(target, binding.arrays, &listing, &host);
  });
  return py::make_tuple(listing.ir, listing.llvm, listing.assembly, to_bytes(artifact.image.bytes));
}

py::object Plan::call(PyObject* const* arguments, bool fresh) const {
  if (retired && !fresh) return {};
  const auto results = STACK_SPAN(uint64_t, kernel_->signature().results.size());
  return with_binding([&](Binding& binding) -> py::object {
    if (binding.first_failure(arguments, fresh) >= 0) return {};
    if (binding.foreign.empty()) {
      PythonHost host;
      kernel_->launch(binding.slots, binding.arrays, results, host);
    } else {
      binding.foreign.launch(*kernel_, binding.slots, binding.arrays, results);
    }
    return to_python(results);
  });
}

py::object Plan::to_python(std::span<const uint64_t> words) const {
  const auto result = [&](size_t i) {
    return number_to_python(Number::from_word(kernel_->signature().results[i], words[i]));
  };
  if (convert_results_ == Py_None) return words.empty() ? py::none() : result(0);
  py::list flat;
  for (size_t i = 0; i < words.size(); ++i) flat.append(result(i));
  return py::handle(convert_results_)(flat);
}

void bind_plan(py::module_& module) {
  import_numpy_types();
  using Source = Plan::Source;
  using Test = Plan::Test;
  py::native_enum<Source>(module, "Source", "enum.Enum")
      .value("ARGUMENT", Source::Argument)
      .value("GLOBAL", Source::Global)
      .value("CELL", Source::Cell)
      .value("ATTRIBUTE", Source::Attribute)
      .value("ITEM", Source::Item)
      .value("CONSTANT", Source::Constant)
      .value("AGAIN", Source::Again)
      .finalize();
  py::native_enum<Test>(module, "Test", "enum.Enum")
      .value("NOTHING", Test::Nothing)
      .value("ABSENT", Test::Absent)
      .value("IDENTICAL", Test::Identical)
      .value("SAME_AS_STEP", Test::SameAsStep)
      .value("EQUAL", Test::Equal)
      .value("OF_TYPE", Test::OfType)
      .value("LENGTH", Test::Length)
      .value("CONTENTS", Test::Contents)
      .value("SCALARS", Test::Scalars)
      .value("NUMPY_ARRAY", Test::NumPyArray)
      .value("OWN_ARRAY", Test::OwnArray)
      .value("FOREIGN_ARRAY", Test::ForeignArray)
      .finalize();

  const auto step_from = [](py::handle step) {
    const auto borrow = [&](const char* name) { return step.attr(name).ptr(); };
    return Plan::Step{step.attr("source").cast<Source>(),
                      step.attr("parent").cast<uint32_t>(),
                      borrow("holder"),
                      borrow("key"),
                      step.attr("test").cast<Test>(),
                      borrow("expected"),
                      step.attr("number").cast<int64_t>(),
                      static_cast<Type>(step.attr("type").cast<uint8_t>()),
                      step.attr("rank").cast<int>(),
                      step.attr("shape").cast<std::vector<int64_t>>()};
  };
  py::class_<Plan>(module, "Plan")
      .def(py::init([step_from](std::shared_ptr<Kernel> kernel, const py::list& steps,
                                const std::vector<const Storage*>& fields, py::handle convert) {
        std::vector<Plan::Step> parsed;
        for (const py::handle step : steps) parsed.push_back(step_from(step));
        return Plan(std::move(kernel), std::move(parsed), fields, convert.ptr());
      }))
      .def("retire", [](Plan& plan) { plan.retired = true; })
      .def_readonly("is_retired", &Plan::retired)
      .def("compile",
           [](const Plan& plan, const py::tuple& arguments, const std::string& target) {
             return plan.compile(PySequence_Fast_ITEMS(arguments.ptr()), target);
           })
      .def("mismatch", [](const Plan& plan, const py::tuple& arguments) {
        return plan.mismatch(PySequence_Fast_ITEMS(arguments.ptr()));
      });
  module.def("accepts_scalars", [](py::handle value, Type type, const std::vector<int64_t>& shape) {
    std::vector<uint64_t> words(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
    uint64_t* next = words.data();
    return read_scalars(value.ptr(), type, shape, next);
  });
}

}  // namespace qd::python

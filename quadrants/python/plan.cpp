#include "quadrants/python/plan.h"

#include <pybind11/native_enum.h>

#include <algorithm>
#include <numeric>

#include "quadrants/core/artifact/abi.h"
#include "quadrants/python/elements.h"
#include "quadrants/python/foreign_arrays.h"
#include "quadrants/python/python_host.h"
#include "quadrants/python/stack_span.h"
#include "quadrants/python/values.h"

namespace qd::python {

constexpr uint64_t kNoSerial = ~uint64_t{0};

// One walk through the steps. It holds what it has fetched until the launch is over.
class Plan::Binding {
 public:
  Binding(const Plan& plan, std::span<PyObject*> objects, std::span<uint64_t> slots, std::span<ArrayView> arrays,
          ForeignArrays& foreign)
      : slots(slots), arrays(arrays), foreign(foreign), plan_(plan), objects_(objects), changes_(plan.recent_.changes) {
    std::ranges::fill(objects_, nullptr);
    std::ranges::copy(plan.recent_.slots, slots.begin());
  }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() {
    for (PyObject* object : objects_) Py_XDECREF(object);
  }

  int64_t first_failure(PyObject* const* arguments, bool fresh) {
    PyObject** const objects = objects_.data();
    for (Fetch& how : plan_.fetches_) {
      PyObject* object = nullptr;
      if (how.source == Source::Attribute) {
        if (PyObject* parent = objects[how.parent]) object = how.attribute.get(parent, objects[how.dictionary]);
      } else {
        object = how.source == Source::Argument ? Py_NewRef(arguments[how.parent]) : fetch(plan_.steps_[how.step]);
      }
      objects[how.step] = object;
      if (how.ndarray_type) {
        if (!object || Py_TYPE(object) != how.ndarray_type) return how.step;
        if (attached_to(object).serial != how.serial && !bind_storage_of(how.step)) return how.step + 1;
      } else if (const Step& step = plan_.steps_[how.step]; step.test >= Test::Scalars || !fresh) {
        if (!(object ? holds(step, object) : step.test == Test::Absent)) return how.step;
      }
    }
    return -1;
  }

  // A guard can run Python code, and with it another launch.
  bool is_like_recent() const { return !differs_ && changes_ == plan_.recent_.changes; }

  // Fills in the views that the walk had no need for.
  void complete_arrays() const {
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (plan_.fixed_arrays_[i].extents || plan_.fixed_arrays_[i].data) arrays[i] = plan_.fixed_arrays_[i];
    }
    for (const Fetch& how : plan_.fetches_) {
      if (how.ndarray_type && !objects_[how.step + 1])
        arrays[plan_.steps_[how.step + 1].number] = attached_to(objects_[how.step]).storage->view();
    }
  }

  void become_recent(const runtime::Executable& executable) const {
    Recent& recent = plan_.recent_;
    recent.slots.assign(slots.begin(), slots.end());
    recent.executable = &executable;
    ++recent.changes;
    for (Fetch& how : plan_.fetches_) {
      if (!how.ndarray_type) continue;
      const uint64_t serial = attached_to(objects_[how.step]).serial;
      how.serial = serial != 0 ? serial : kNoSerial;
    }
  }

  const std::span<uint64_t> slots;
  const std::span<ArrayView> arrays;
  ForeignArrays& foreign;

 private:
  bool bind_storage_of(uint32_t ndarray) {
    const Step& step = plan_.steps_[ndarray + 1];
    const Attached& attached = attached_to(objects_[ndarray]);
    if (attached.serial != 0) return bind_own_array(step, attached.storage) && elements_match(step);
    PyObject* storage = objects_[ndarray + 1] = fetch(step);
    return storage && holds(step, storage);
  }

  // A new reference, or null.
  PyObject* fetch(const Step& step) const {
    switch (step.source) {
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

  static const Storage* storage_in(py::handle object) {
    // A plain cast would look the type up on every call.
    static const auto* const type = py::detail::get_type_info(typeid(Storage));
    py::detail::type_caster_generic caster(type);
    return !object.is_none() && caster.load(object, false) ? static_cast<const Storage*>(caster.value) : nullptr;
  }

  bool bind_own_array(const Step& step, const Storage* storage) {
    if (!storage) return false;
    differs_ = true;
    arrays[step.number] = storage->view();
    return storage->type == step.type && std::ssize(storage->extents) == step.rank &&
           storage->element_rank == step.shape.size();
  }

  bool bind_numpy_array(const Step& step, PyObject* object) {
    ArrayView& view = arrays[step.number];
    if (!view_numpy_array(object, step.type, step.rank, view)) return false;
    const Signature::Array& parameter = plan_.kernel_->signature().arrays[step.number];
    uint64_t difference = slots[parameter.slot] ^ reinterpret_cast<uint64_t>(view.data);
    for (int axis = 0; axis < step.rank; ++axis) {
      difference |= slots[abi::extent_slot(parameter.slot, axis)] ^ view.extents[axis];
      difference |= slots[abi::stride_slot(parameter.slot, step.rank, axis)] ^ view.strides[axis];
    }
    differs_ |= difference != 0 || (parameter.written && !view.writable);
    return true;
  }

  bool elements_match(const Step& step) const {
    return std::ranges::equal(step.shape, std::span(arrays[step.number].extents, step.rank).last(step.shape.size()));
  }

  bool holds(const Step& step, PyObject* object) {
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
        return bind_numpy_array(step, object) && elements_match(step);
      case Test::OwnArray:
        return bind_own_array(step, storage_in(object)) && elements_match(step);
      case Test::ForeignArray:
        differs_ = true;
        return foreign.bind(*step.library, object, step.type, step.rank, step.number, arrays[step.number]) &&
               elements_match(step);
    }
    return false;
  }

  const KeepAttached keep_;
  const Plan& plan_;
  std::span<PyObject*> objects_;
  uint64_t changes_;
  bool differs_ = false;  // from the recent launch, in some array
};

Plan::Plan(std::shared_ptr<Launchable> kernel, std::vector<Step> steps, const std::vector<const Storage*>& fields,
           PyObject* convert_results)
    : kernel_(std::move(kernel)), steps_(std::move(steps)), objects_(steps_.size()), convert_results_(convert_results) {
  for (const Storage* storage : fields) fixed_arrays_.push_back(storage ? storage->view() : ArrayView{});
  recent_.slots.resize(kernel_->signature().slots);
  std::vector<uint32_t> dictionaries(steps_.size());
  for (Step& step : steps_) {
    const auto position = static_cast<uint32_t>(&step - steps_.data());
    if (is_storage_of_last(step, position)) {
      fetches_.back().ndarray_type = reinterpret_cast<PyTypeObject*>(steps_[step.parent].expected);
      continue;
    }
    if (step.source == Source::Attribute && dictionaries[step.parent] == 0) dictionaries[step.parent] = objects_++;
    fetches_.push_back({.attribute = AttributeCache(step.key),
                        .serial = kNoSerial,
                        .step = position,
                        .parent = step.parent,
                        .dictionary = step.source == Source::Attribute ? dictionaries[step.parent] : 0,
                        .source = step.source});
    if (step.test != Test::ForeignArray) continue;
    step.library = &py::handle(step.expected).cast<const ArrayLibrary&>();
    ++foreign_arrays_;
    foreign_axes_ += step.rank;
  }
}

bool Plan::is_storage_of_last(const Step& step, uint32_t position) const {
  if (step.test != Test::OwnArray || step.source != Source::Attribute || step.parent + 1 != position) return false;
  const Step& last = steps_[step.parent];
  return last.test == Test::OfType && is_container_type(reinterpret_cast<PyTypeObject*>(last.expected));
}

template <class Use>
auto Plan::with_binding(Use use) const {
  const auto objects = STACK_SPAN(PyObject*, objects_);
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

template <class Use>
auto Plan::with_arrays(PyObject* const* arguments, Use use) const {
  return with_binding([&](Binding& binding) {
    if (binding.first_failure(arguments, true) >= 0) throw py::value_error(kChangedWhileCompiling);
    binding.complete_arrays();
    PythonHost host;
    return use(dynamic_cast<const Kernel&>(*kernel_), binding.arrays, host);
  });
}

py::tuple Plan::compile(PyObject* const* arguments, const std::string& target) const {
  Listing listing;
  const Artifact artifact = with_arrays(arguments, [&](const Kernel& kernel, auto arrays, PythonHost& host) {
    return kernel.compile_for(target, arrays, &listing, &host);
  });
  return py::make_tuple(listing.ir, listing.llvm, listing.assembly, to_bytes(artifact.image.bytes));
}

Explanation Plan::explain(PyObject* const* arguments) const {
  return with_arrays(arguments,
                     [](const Kernel& kernel, auto arrays, PythonHost& host) { return kernel.explain(arrays, host); });
}

std::vector<Layout> Plan::layouts(PyObject* const* arguments, bool on_gpu) const {
  return with_arrays(arguments,
                     [&](const Kernel& kernel, auto arrays, PythonHost&) { return kernel.layouts_of(arrays, on_gpu); });
}

void Plan::launch(Binding& binding, std::span<uint64_t> results, runtime::Device* stream) const {
  PythonHost host;
  host.stream = stream;
  if (recent_.executable && binding.is_like_recent())
    return recent_.executable->launch(binding.slots, results, host, false);
  binding.complete_arrays();
  if (!binding.foreign.empty()) return binding.foreign.launch(*kernel_, binding.slots, binding.arrays, results, host);
  const bool are_on_device =
      kernel_->runtime().device().is_host || std::ranges::none_of(binding.arrays, &ArrayView::on_host);
  const runtime::Executable* executable = are_on_device ? kernel_->prepare(binding.slots, binding.arrays) : nullptr;
  if (!executable) return kernel_->launch(binding.slots, binding.arrays, results, host);
  binding.become_recent(*executable);
  executable->launch(binding.slots, results, host, false);
}

py::object Plan::call(PyObject* const* arguments, bool fresh, runtime::Device* stream) const {
  if (retired && !fresh) return {};
  const auto results = STACK_SPAN(uint64_t, kernel_->signature().results.size());
  return with_binding([&](Binding& binding) -> py::object {
    if (binding.first_failure(arguments, fresh) >= 0) return {};
    launch(binding, results, stream);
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
      .def(py::init([step_from](std::shared_ptr<Launchable> kernel, const py::list& steps,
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
      .def("explain", [](const Plan& plan,
                         const py::tuple& arguments) { return plan.explain(PySequence_Fast_ITEMS(arguments.ptr())); })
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

// A warm call of a fused function, which runs no Python unless that is what allocates its results.
#include <pybind11/numpy.h>

#include <algorithm>

#include "quadrants/python/fused_arguments.h"
#include "quadrants/python/fused_guards.h"
#include "quadrants/python/python_host.h"
#include "quadrants/python/stack_span.h"
#include "quadrants/python/values.h"
#include "quadrants/runtime/threads.h"

namespace qd::python {
namespace {

// While this thread records a graph, a call only adds to that.
thread_local bool is_recording = false;

// Python objects are borrowed. The plan's `__dict__` keeps them alive, where the collector sees them.
class FusedPlan {
 public:
  // The parts are those of the arguments, of the `captured` arrays, and of the outputs. `allocators` has a NumPy dtype,
  // or a function of the shape, for each output. `assemble` is None for a single one.
  FusedPlan(std::shared_ptr<Fused> fused, const py::list& parts, size_t argument_count, py::handle keywords,
            const py::tuple& captured, const py::list& guards, const py::tuple& allocators, py::handle assemble)
      : fused_(std::move(fused)),
        argument_count_(argument_count),
        keywords_(keywords.ptr()),
        captured_(PySequence_Fast_ITEMS(captured.ptr()), captured.size()),
        allocators_(allocators.ptr()),
        assemble_(assemble.ptr()) {
    for (const py::handle each : parts) {
      const Part& part = parts_.emplace_back(each);
      words_ += part.is_array() ? 2 * part.count : 1;
      foreign_arrays_ += part.form == Part::Form::Foreign;
    }
    for (const py::handle guard : guards) guards_.emplace_back(guard);
  }

  bool is_current() const { return std::ranges::all_of(guards_, &CaptureGuard::holds); }

  // Returns a null object if the plan does not apply. `arguments` ends with the values of the keywords.
  py::object call(std::span<PyObject* const> arguments, PyObject* keywords) const {
    if (arguments.size() != argument_count_ || !same_value(keywords ? keywords : Py_None, keywords_)) return {};
    const graph::Program& program = fused_->program();
    const auto words = STACK_SPAN(uint64_t, words_);
    const auto buffers = STACK_SPAN(Fused::Memory, program.buffers);
    const auto held = STACK_SPAN(PyObject*, 2 * parts_.size());
    const auto values = STACK_SPAN(uint64_t, program.host.size());
    const auto loans = STACK_SPAN(ForeignArrays::Entry, foreign_arrays_);
    const auto foreign_words = STACK_SPAN(int64_t, words_);
    ForeignArrays foreign(loans, foreign_words);
    FusedArguments taken(fused_->runtime(), words.data(), buffers.data(), held.data(), foreign);
    const Part* next = parts_.data();
    const auto take = [&](PyObject* each) { return taken.take(next, each); };
    if (!std::ranges::all_of(arguments, take) || !is_current() || !std::ranges::all_of(captured_, take) ||
        !program.host.run(words, values)) {
      return {};
    }

    py::object results = assemble_ == Py_None ? py::object() : py::list();
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      py::object output = allocate(PyTuple_GET_ITEM(allocators_, i), program.outputs[i].extents, values);
      if (!taken.take(next, output.ptr()))
        throw py::value_error("the result of a fused function was allocated wrongly");
      if (results) PyList_Append(results.ptr(), output.ptr());
      if (!results) results = std::move(output);
    }
    {
      PythonHost host;
      const bool must_finish = foreign.follow_streams(fused_->runtime(), host);
      fused_->run(values, buffers, host);
      if (must_finish) ForeignArrays::finish(fused_->runtime(), host);
    }
    return assemble_ == Py_None ? results : py::handle(assemble_)(results);
  }

 private:
  static py::object allocate(PyObject* allocator, const graph::Shape& shape, std::span<const uint64_t> values) {
    std::array<Py_intptr_t, graph::kMaxRank> extents;
    std::ranges::transform(shape, extents.begin(), [&](graph::HostValue extent) { return values[extent]; });
    const auto& numpy = py::detail::npy_api::get();
    if (!numpy.PyArrayDescr_Check_(allocator)) {
      const py::tuple sizes(shape.size());
      for (size_t axis = 0; axis < shape.size(); ++axis) sizes[axis] = extents[axis];
      return py::handle(allocator)(sizes);
    }
    PyObject* array =
        numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, Py_NewRef(allocator), static_cast<int>(shape.size()),
                                    extents.data(), nullptr, nullptr, 0, nullptr);
    if (!array) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(array);
  }

  std::shared_ptr<Fused> fused_;
  std::vector<Part> parts_;
  std::vector<CaptureGuard> guards_;
  size_t argument_count_;
  size_t words_ = 0;
  size_t foreign_arrays_ = 0;
  PyObject* keywords_;
  std::span<PyObject* const> captured_;
  PyObject* allocators_;
  PyObject* assemble_;
};

const FusedPlan& plan_in(py::handle object) {
  // A plain cast would look the type up on every call.
  static const auto* const type = py::detail::get_type_info(typeid(FusedPlan));
  py::detail::type_caster_generic caster(type);
  if (!caster.load(object, false)) throw py::type_error("this is not the plan of a fused function");
  return *static_cast<const FusedPlan*>(caster.value);
}

// `arguments[0]` is a `quadrants.fusion.fused.Fused`.
PyObject* try_plans(PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  static PyObject* const plans_name = PyUnicode_InternFromString("_plans");
  static PyObject* const slow_name = PyUnicode_InternFromString("_call_slowly");
  const py::list plans = py::handle(arguments[0]).attr(plans_name);
  const std::span given(arguments + 1, count - 1 + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
  for (size_t i = 0; !is_recording && i < plans.size(); ++i) {
    const py::object plan = plans[i];
    py::object result = plan_in(plan).call(given, keywords);
    if (!result) continue;
    // The plans that are in use come first.
    if (PyObject** items = PySequence_Fast_ITEMS(plans.ptr()); i < plans.size())
      std::rotate(items, items + i, items + i + 1);
    return result.release().ptr();
  }
  return PyObject_VectorcallMethod(slow_name, arguments, count, keywords);
}

PyObject* call_fused(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  try {
    if (count == 0) throw py::type_error("a fused function is missing");
    return runtime::with_enough_stack([&] { return try_plans(arguments, count, keywords); });
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

void bind_fused_calls(py::module_& module) {
  py::class_<Fused, std::shared_ptr<Fused>>(module, "Fused")
      .def(py::init([](std::shared_ptr<Runtime> runtime, const graph::Graph& graph, const graph::Nodes& outputs,
                       std::string name, bool fast_math) {
        return std::make_shared<Fused>(std::move(runtime), graph, outputs, std::move(name), fast_math);
      }))
      .def_property_readonly("explanation", [](const Fused& fused) { return fused.program().explanation; });

  py::class_<FusedPlan>(module, "FusedPlan", py::dynamic_attr())
      .def(py::init<std::shared_ptr<Fused>, const py::list&, size_t, py::handle, const py::tuple&, const py::list&,
                    const py::tuple&, py::handle>())
      .def("is_current", &FusedPlan::is_current)
      .def("call", [](const FusedPlan& plan, const py::tuple& arguments, py::handle keywords) {
        const py::object result = plan.call({PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()},
                                            keywords.is_none() ? nullptr : keywords.ptr());
        return result ? result : py::reinterpret_borrow<py::object>(Py_NotImplemented);
      });

  module.def("guard_holds", [](py::handle guard) { return CaptureGuard(guard).holds(); });
  module.def("set_recording", [](bool value) { is_recording = value; });
  static PyMethodDef method{"call_fused", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_fused)),
                            METH_FASTCALL | METH_KEYWORDS, nullptr};
  const auto function = py::reinterpret_steal<py::object>(PyCFunction_New(&method, nullptr));
  module.attr("call_fused") = py::reinterpret_steal<py::object>(PyInstanceMethod_New(function.ptr()));
}

}  // namespace qd::python

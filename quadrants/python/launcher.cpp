// The base class of kernel objects. It is written against the C API, because a pybind11 call costs more than a launch.
#include <alloca.h>

#include <algorithm>

#include "quadrants/python/interception.h"
#include "quadrants/python/plan.h"
#include "quadrants/python/streams.h"
#include "quadrants/runtime/threads.h"

// This needs Python.h first.
#include <structmember.h>

namespace qd::python {
namespace {

struct Entry {
  py::object specialization;  // owns the plan
  const Plan* plan;
};

struct Launcher {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* names;     // of the parameters: a tuple of interned strings
  PyObject* defaults;  // of the last parameters: a tuple
  std::vector<Entry> entries;
  size_t latest;  // the entry that matched last
};

Launcher& launcher_of(PyObject* object) { return *reinterpret_cast<Launcher*>(object); }

Entry entry_for(py::handle specialization) {
  return {py::reinterpret_borrow<py::object>(specialization), &specialization.attr("plan").cast<const Plan&>()};
}

// Puts the arguments in the order of the parameters. Leaves anything unusual, such as a mistake, to Python.
bool arrange(const Launcher& self, std::span<PyObject* const> given, PyObject* keywords,
             std::span<PyObject*> arranged) {
  if (given.size() > arranged.size()) return false;
  std::fill(std::ranges::copy(given, arranged.begin()).out, arranged.end(), nullptr);
  const std::span names(PySequence_Fast_ITEMS(self.names), arranged.size());
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    const auto name = std::ranges::find(names, PyTuple_GET_ITEM(keywords, i));
    if (name == names.end() || arranged[name - names.begin()]) return false;
    arranged[name - names.begin()] = given.data()[given.size() + i];
  }
  const auto optional = arranged.last(PyTuple_GET_SIZE(self.defaults));
  for (size_t i = 0; i < optional.size(); ++i) {
    if (!optional[i]) optional[i] = PyTuple_GET_ITEM(self.defaults, i);
  }
  return std::ranges::count(arranged, nullptr) == 0;
}

py::tuple pack(std::span<PyObject* const> arguments) {
  py::tuple packed(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) packed[i] = arguments[i];
  return packed;
}

py::object launch(PyObject* object, std::span<PyObject* const> arguments, runtime::Device* stream = nullptr) {
  if (launch_interceptor) [[unlikely]] {
    py::object result = py::reinterpret_borrow<py::object>(launch_interceptor)(py::handle(object), pack(arguments));
    if (result.ptr() != Py_NotImplemented) return result;
  }
  Launcher& self = launcher_of(object);
  // A guard can run Python code, which may change the entries.
  for (size_t tried = 0, index = self.latest; tried < self.entries.size(); ++tried, ++index) {
    if (index >= self.entries.size()) index = 0;
    const Entry entry = self.entries[index];
    if (py::object result = entry.plan->call(arguments.data(), false, stream)) {
      self.latest = index;
      return result;
    }
  }
  const py::object made = py::handle(object).attr("_specialize")(pack(arguments));
  if (PyTuple_CheckExact(made.ptr())) return made[py::int_(0)];  // It has run as Python, and this is its result.
  const Entry entry = entry_for(made);
  py::object result = entry.plan->call(arguments.data(), true, stream);
  if (!result) throw py::value_error(kChangedWhileCompiling);
  return result;
}

PyObject* call(PyObject* object, PyObject* const* arguments, size_t flagged_count, PyObject* keywords) {
  try {
    const Launcher& self = launcher_of(object);
    const std::span given(arguments, PyVectorcall_NARGS(flagged_count));
    const size_t count = PyTuple_GET_SIZE(self.names);
    if (!keywords && given.size() == count) return launch(object, given).release().ptr();
    const std::span arranged(static_cast<PyObject**>(alloca(count * sizeof(PyObject*))), count);
    if (arrange(self, given, keywords, arranged)) return launch(object, arranged).release().ptr();
    return PyObject_Vectorcall(py::handle(object).attr("_call_by_name").ptr(), arguments, flagged_count, keywords);
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

// A thread with a small stack traces and launches on a larger one.
PyObject* call_with_enough_stack(PyObject* object, PyObject* const* arguments, size_t count, PyObject* keywords) {
  try {
    return runtime::with_enough_stack([&] { return call(object, arguments, count, keywords); });
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

PyObject* create(PyTypeObject* type, PyObject* /*args*/, PyObject* /*kwargs*/) {
  PyObject* object = type->tp_alloc(type, 0);
  if (!object) return nullptr;
  // Before Python 3.12, a subclass does not inherit this flag.
  if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  // A call of a method then makes no bound object.
  type->tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR;
  Launcher& self = launcher_of(object);
  self.vectorcall = call_with_enough_stack;
  self.names = PyTuple_New(0);
  self.defaults = PyTuple_New(0);
  std::construct_at(&self.entries);
  return object;
}

int initialise(PyObject* object, PyObject* args, PyObject* /*kwargs*/) {
  PyObject* names = nullptr;
  PyObject* defaults = nullptr;
  if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &names, &PyTuple_Type, &defaults)) return -1;
  Py_SETREF(launcher_of(object).names, Py_NewRef(names));
  Py_SETREF(launcher_of(object).defaults, Py_NewRef(defaults));
  return 0;
}

int traverse(PyObject* object, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(object));
  if (!launcher_of(object).defaults) return 0;
  Py_VISIT(launcher_of(object).defaults);
  for (const Entry& entry : launcher_of(object).entries) Py_VISIT(entry.specialization.ptr());
  return 0;
}

int clear(PyObject* object) {
  std::exchange(launcher_of(object).entries, {});
  return 0;
}

void destroy(PyObject* object) {
  PyObject_GC_UnTrack(object);
  Launcher& self = launcher_of(object);
  std::destroy_at(&self.entries);
  Py_DECREF(self.names);
  Py_DECREF(self.defaults);
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

PyObject* bind_to_instance(PyObject* object, PyObject* instance, PyObject* /*owner*/) {
  return instance && instance != Py_None ? PyMethod_New(object, instance) : Py_NewRef(object);
}

PyObject* install(PyObject* object, PyObject* specializations) {
  try {
    std::vector<Entry> entries;
    for (const py::handle specialization : py::handle(specializations)) entries.push_back(entry_for(specialization));
    launcher_of(object).entries.swap(entries);
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

// Takes a stream, and a tuple with one argument for each parameter.
PyObject* launch_on(PyObject* object, PyObject* args) {
  PyObject* stream = nullptr;
  PyObject* arguments = nullptr;
  if (!PyArg_ParseTuple(args, "OO!", &stream, &PyTuple_Type, &arguments)) return nullptr;
  try {
    const std::span<PyObject* const> given(PySequence_Fast_ITEMS(arguments), PyTuple_GET_SIZE(arguments));
    if (std::ssize(given) != PyTuple_GET_SIZE(launcher_of(object).names))
      throw py::type_error("an argument is missing");
    runtime::Device* device = &py::handle(stream).cast<const Queue&>().device();
    return runtime::with_enough_stack([&] { return launch(object, given, device).release().ptr(); });
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

void bind_launcher(py::module_& module) {
  static PyMethodDef methods[] = {
      {"_install", install, METH_O, nullptr}, {"_launch_on", launch_on, METH_VARARGS, nullptr}, {}};
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, vectorcall), READONLY, nullptr}, {}};
  const auto slot = [](int id, auto* value) { return PyType_Slot{id, reinterpret_cast<void*>(value)}; };
  static PyType_Slot slots[] = {slot(Py_tp_new, create),
                                slot(Py_tp_init, initialise),
                                slot(Py_tp_call, PyVectorcall_Call),
                                slot(Py_tp_descr_get, bind_to_instance),
                                slot(Py_tp_traverse, traverse),
                                slot(Py_tp_clear, clear),
                                slot(Py_tp_dealloc, destroy),
                                slot(Py_tp_methods, methods),
                                slot(Py_tp_members, members),
                                {}};
  static PyType_Spec spec{"quadrants._core.Launcher", sizeof(Launcher), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
                          slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  module.attr("Launcher") = py::reinterpret_steal<py::object>(type);
}

}  // namespace qd::python

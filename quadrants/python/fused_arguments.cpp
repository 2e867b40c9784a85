#include "quadrants/python/fused_arguments.h"

#include <algorithm>

#include "quadrants/python/values.h"

namespace qd::python {

Part::Part(py::handle part)
    : form(static_cast<Form>(part.attr("form").cast<int>())),
      expected(part.attr("expected").ptr()),
      helper(part.attr("helper").ptr()),
      type(static_cast<Type>(part.attr("type").cast<int>())),
      count(part.attr("length").cast<int>()),
      on_host(part.attr("on_host").cast<bool>()) {
  if (form == Form::Foreign) library = &part.attr("library").cast<const ArrayLibrary&>();
}

PyObject* FusedArguments::hold(PyObject* owned) {
  if (!owned) throw py::error_already_set();
  return *held_++ = owned;
}

bool FusedArguments::view(const Part& part, PyObject* object, ArrayView& view) {
  if (reinterpret_cast<PyObject*>(Py_TYPE(object)) != part.expected) return false;
  if (part.form == Part::Form::NumPy) return view_numpy_array(object, part.type, part.count, view);
  if (part.form == Part::Form::Own) {
    const auto& storage = py::handle(hold(PyObject_CallOneArg(part.helper, object))).cast<const Storage&>();
    view = storage.view();
    return storage.type == part.type && std::ssize(storage.extents) == part.count;
  }
  if (!foreign_.bind(*part.library, object, part.type, part.count, 0, view)) return false;
  if (view.on_host != part.on_host || (!view.on_host && foreign_.latest_gpu() != runtime_.gpu())) return false;
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  return part.helper == Py_None || py::handle(object).attr(requires_grad).ptr() != Py_True ||
         py::handle(part.helper)().ptr() != Py_True;
}

bool FusedArguments::take(const Part*& next, PyObject* object) {
  const Part& part = *next++;
  // Another thread may replace the items of a list while the GIL is released.
  hold(Py_NewRef(object));
  if (part.is_array()) {
    ArrayView array;
    if (!view(part, object, array)) return false;
    words_ = std::copy_n(array.strides, part.count, std::copy_n(array.extents, part.count, words_));
    *buffers_++ = {array.data, array.on_host};
    return true;
  }
  if (part.form == Part::Form::Same) return same_value(object, part.expected);
  if (part.form == Part::Form::Identical) return object == PyLong_AsVoidPtr(part.expected);
  if (part.form == Part::Form::Mapping) {
    if (!PyDict_CheckExact(object) || PyDict_Size(object) != part.count) return false;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t i = 0, position = 0; i < part.count; ++i) {
      if (!PyDict_Next(object, &position, &key, &value) || !same_value(key, PyTuple_GET_ITEM(part.expected, i)) ||
          !take(next, value))
        return false;
    }
    return true;
  }
  if (reinterpret_cast<PyObject*>(Py_TYPE(object)) != part.expected) return false;
  if (part.form == Part::Form::Number) return read_scalars(object, part.type, {}, words_);
  for (int i = 0; i < part.count; ++i) {
    if (PySequence_Fast_GET_SIZE(object) != part.count || !take(next, PySequence_Fast_GET_ITEM(object, i)))
      return false;
  }
  return PySequence_Fast_GET_SIZE(object) == part.count;
}

}  // namespace qd::python

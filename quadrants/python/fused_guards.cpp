#include "quadrants/python/fused_guards.h"

#include <algorithm>

#include "quadrants/python/values.h"

namespace qd::python {

CaptureGuard::CaptureGuard(py::handle guard)
    : form_(static_cast<Form>(guard.attr("form").cast<int>())),
      holder_(guard.attr("holder").ptr()),
      key_(guard.attr("key").ptr()),
      expected_(guard.attr("is_absent").cast<bool>() ? nullptr : guard.attr("expected").ptr()) {}

bool CaptureGuard::has_attribute() const {
  const py::object owner =
      PyWeakref_CheckRef(holder_) ? py::handle(holder_)() : py::reinterpret_borrow<py::object>(holder_);
  return py::getattr(owner, key_, nullptr).ptr() == expected_;
}

bool CaptureGuard::has_items() const {
  const std::span expected(PySequence_Fast_ITEMS(expected_), PyTuple_GET_SIZE(expected_));
  if (PyList_Check(holder_))
    return std::ranges::equal(std::span(PySequence_Fast_ITEMS(holder_), PyList_GET_SIZE(holder_)), expected);
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  return PyDict_Size(holder_) == std::ssize(expected) && std::ranges::all_of(expected, [&](PyObject* each) {
           return PyDict_Next(holder_, &position, &key, nullptr) && key == each;
         });
}

bool CaptureGuard::holds() const {
  switch (form_) {
    case Form::Cell:
      return PyCell_GET(holder_) == expected_;
    case Form::Item:
      return PyDict_GetItemWithError(holder_, key_) == expected_;
    case Form::Items:
      return has_items();
    case Form::Attribute:
      return has_attribute();
    case Form::Contents:
      return same_contents(holder_, expected_);
  }
  return false;
}

}  // namespace qd::python

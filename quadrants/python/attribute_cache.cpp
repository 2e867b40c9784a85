#include "quadrants/python/attribute_cache.h"

// This needs Python.h first.
#include <structmember.h>

namespace qd::python {
namespace {

// Beyond this, a search would cost a call that meets a new object more than the others gain.
constexpr Py_ssize_t kMaxSearchedEntries = 1024;

}  // namespace

PyObject* AttributeCache::get_plainly(PyObject* object) const {
  PyErr_Clear();
  PyObject* value = PyObject_GetAttr(object, name_);
  // The trace will meet the error again, and can say where.
  if (!value) PyErr_Clear();
  return value;
}

PyObject* AttributeCache::get_and_learn(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  // The lookup also gives the class a version.
  PyObject* inherited = _PyType_Lookup(type, name_);
  version_ = type->tp_version_tag;
  way_ = version_ == 0 ? Way::Unknown : Way::Python;
  if (version_ == 0 || type->tp_getattro != PyObject_GenericGetAttr) return get_plainly(object);
  if (inherited && Py_IS_TYPE(inherited, &PyMemberDescr_Type)) {
    const PyMemberDef& member = *reinterpret_cast<PyMemberDescrObject*>(inherited)->d_member;
    if (member.type == T_OBJECT_EX && PyType_IsSubtype(type, PyDescr_TYPE(inherited))) {
      way_ = Way::Slot;
      place_ = static_cast<int32_t>(member.offset);
    }
  } else if (!inherited || !Py_TYPE(inherited)->tp_descr_set) {
    const auto dictionary = py::reinterpret_steal<py::object>(PyObject_GenericGetDict(object, nullptr));
    PyObject* key = nullptr;
    for (Py_ssize_t at = 0, next = 0;
         dictionary && at < kMaxSearchedEntries && PyDict_Next(dictionary.ptr(), &next, &key, nullptr); at = next) {
      if (key != name_) continue;
      way_ = Way::Dictionary;
      place_ = static_cast<int32_t>(at);
      break;
    }
  }
  return get_plainly(object);
}

}  // namespace qd::python

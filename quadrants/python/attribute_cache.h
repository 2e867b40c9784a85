#pragma once

#include "quadrants/python/bindings.h"

namespace qd::python {

// Reads one attribute, and remembers where it was: in a slot, or at a position in the instance's dictionary. That holds
// for as long as the class is unchanged, and is checked against the key. The value itself is always read afresh.
class AttributeCache {
 public:
  explicit AttributeCache(PyObject* name) : name_(name) {}

  // Returns a new reference, or null with no error set. `dictionary` starts as null, may receive a reference, and
  // serves all reads from one object during one launch.
  [[gnu::always_inline]] PyObject* get(PyObject* object, PyObject*& dictionary) {
    if (way_ == Way::Unknown || Py_TYPE(object)->tp_version_tag != version_) return get_and_learn(object);
    PyObject* value = nullptr;
    if (way_ == Way::Dictionary) {
      if (!dictionary) dictionary = PyObject_GenericGetDict(object, nullptr);
      Py_ssize_t position = place_;
      PyObject* key = nullptr;
      if (!dictionary || !PyDict_Next(dictionary, &position, &key, &value) || key != name_) value = nullptr;
    } else if (way_ == Way::Slot) {
      value = *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + place_);
    } else {
      return get_plainly(object);
    }
    return value ? Py_NewRef(value) : get_and_learn(object);
  }

 private:
  enum class Way : uint8_t { Unknown, Dictionary, Slot, Python };

  PyObject* get_plainly(PyObject* object) const;
  PyObject* get_and_learn(PyObject* object);

  PyObject* name_;  // the shortcut through a dictionary needs it interned
  uint32_t version_ = 0;
  int32_t place_ = 0;
  Way way_ = Way::Unknown;
};

}  // namespace qd::python

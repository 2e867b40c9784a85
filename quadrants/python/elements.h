#pragma once

#include "quadrants/api/storage.h"
#include "quadrants/python/bindings.h"

namespace qd::python {

// What the native base class knows of a container's storage.
struct Attached {
  uint64_t serial = 0;  // never the same for two attachments, and 0 for none
  py::object owner;     // of the storage
  const Storage* storage = nullptr;
};

bool is_container_type(PyTypeObject* type);
inline const Attached& attached_to(PyObject* container) { return *reinterpret_cast<const Attached*>(container + 1); }

void bind_elements(py::module_& module);

}  // namespace qd::python

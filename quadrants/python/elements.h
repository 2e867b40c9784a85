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

// While one exists, a container that is detached loses only its serial, and keeps its storage until it dies. So a
// launch need hold only the container. The GIL guards this.
struct KeepAttached {
  KeepAttached() { ++count; }
  KeepAttached(const KeepAttached&) = delete;
  ~KeepAttached() { --count; }

  static inline int count = 0;
};

bool is_container_type(PyTypeObject* type);
inline const Attached& attached_to(PyObject* container) { return *reinterpret_cast<const Attached*>(container + 1); }

void bind_elements(py::module_& module);

}  // namespace qd::python

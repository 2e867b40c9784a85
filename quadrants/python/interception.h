#pragma once

#include <Python.h>

namespace qd::python {

// Set while any thread differentiates. It is given each launcher and its arguments, and returns the result, or
// NotImplemented for a plain launch. Writes to elements take the way through Python meanwhile. The GIL guards it.
inline PyObject* launch_interceptor = nullptr;

}  // namespace qd::python

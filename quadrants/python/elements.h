#pragma once

#include "quadrants/python/bindings.h"

namespace qd::python {

void bind_elements(py::module_& module);

}  // namespace qd::python

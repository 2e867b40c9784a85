#pragma once

#include "quadrants/python/bindings.h"

namespace qd::python {

void bind_disk_cache(py::module_& module);

}  // namespace qd::python

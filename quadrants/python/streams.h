#pragma once

#include "quadrants/api/runtime.h"
#include "quadrants/python/bindings.h"

namespace qd::python {

// A GPU's default stream, or another.
struct Queue {
  runtime::Device& device() const { return stream ? *stream : runtime->device(); }

  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<runtime::Device> stream;
};

void bind_streams(py::module_& module);

}  // namespace qd::python

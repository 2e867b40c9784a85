#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "quadrants/core/types.h"

namespace qd::python {

namespace py = pybind11;

void bind_devices(py::module_& module);
void bind_kernels(py::module_& module);
void bind_builder(py::module_& module);
void bind_exchange(py::module_& module);
void bind_plan(py::module_& module);
void bind_launcher(py::module_& module);
void bind_autodiff(py::module_& module);
void bind_graph(py::module_& module);
void bind_fused_calls(py::module_& module);
void bind_modules(py::module_& module);
void bind_profile(py::module_& module);

// Sets the Python error for the C++ exception that is being handled.
void set_python_error();

inline py::bytes to_bytes(const std::vector<uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace qd::python

// A type crosses as its index in `_core.TYPES`.
template <>
struct pybind11::detail::type_caster<qd::Type> {
  PYBIND11_TYPE_CASTER(qd::Type, const_name("int"));

  bool load(handle source, bool /*convert*/) {
    const long index = PyLong_Check(source.ptr()) ? PyLong_AsLong(source.ptr()) : 0;
    if (index <= 0 || index >= std::ssize(qd::kTypes)) return false;
    value = static_cast<qd::Type>(index);
    return true;
  }
  static handle cast(qd::Type type, return_value_policy /*policy*/, handle /*parent*/) {
    return PyLong_FromLong(static_cast<long>(type));
  }
};

// Reading Python and NumPy values on the launch path. Nothing here raises: a value that does not suit is a mismatch.
#pragma once

#include "quadrants/api/storage.h"
#include "quadrants/python/bindings.h"

namespace qd::python {

// Looks up NumPy's types. Call it once, before the rest.
void import_numpy_types();

// Stricter than ==: 1, 1.0 and True differ, as do the two zeros, and NaN is itself.
bool same_value(PyObject* a, PyObject* b);
// The snapshot is a NumPy array, or a tuple of what iterating gives.
bool same_contents(PyObject* array, PyObject* snapshot);

// Writes one word for each scalar of a number or nested sequence, and advances `words`. Integers must fit.
bool read_scalars(PyObject* object, Type type, std::span<const int64_t> shape, uint64_t*& words);
bool view_numpy_array(PyObject* object, Type type, int rank, ArrayView& view);

py::object number_to_python(Number number);
// By name, for each operator that the builder can apply.
py::dict operator_arities();

}  // namespace qd::python

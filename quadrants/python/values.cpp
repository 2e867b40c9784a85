#include "quadrants/python/values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

#include <algorithm>
#include <cstring>

#include "quadrants/core/frontend/operators.h"

namespace qd::python {
namespace {

struct {
  PyTypeObject* array;
  PyTypeObject* floating;
  PyTypeObject* integer;
  PyTypeObject* boolean;
} numpy;

PyArrayObject* as_array(PyObject* object) {
  return PyObject_TypeCheck(object, numpy.array) ? reinterpret_cast<PyArrayObject*>(object) : nullptr;
}

// Knowing these classes by name saves importing ml_dtypes.
Type ml_type_of(const PyTypeObject* scalar_class) {
  static constexpr std::pair<std::string_view, Type> kClasses[] = {
      {"ml_dtypes.bfloat16", Type::BF16},
      {"ml_dtypes.float8_e4m3fn", Type::F8E4M3FN},
      {"ml_dtypes.float8_e5m2", Type::F8E5M2},
      {"ml_dtypes.float8_e4m3fnuz", Type::F8E4M3FNUZ},
      {"ml_dtypes.float8_e5m2fnuz", Type::F8E5M2FNUZ},
  };
  const std::string_view wanted = scalar_class->tp_name;
  for (const auto& [name, type] : kClasses) {
    if (name == wanted) return type;
  }
  return Type::Void;
}

bool is_real(PyObject* object) {
  return PyFloat_Check(object) || PyObject_TypeCheck(object, numpy.floating) ||
         ml_type_of(Py_TYPE(object)) != Type::Void;
}

Type type_of(PyArrayObject* array) {
  if (PyArray_DESCR(array)->byteorder == NPY_OPPBYTE) return Type::Void;
  switch (PyArray_TYPE(array)) {
    case NPY_BOOL:
      return Type::U1;
    case NPY_BYTE:
      return Type::I8;
    case NPY_UBYTE:
      return Type::U8;
    case NPY_SHORT:
      return Type::I16;
    case NPY_USHORT:
      return Type::U16;
    case NPY_INT:
      return Type::I32;
    case NPY_UINT:
      return Type::U32;
    case NPY_LONG:
    case NPY_LONGLONG:
      return Type::I64;
    case NPY_ULONG:
    case NPY_ULONGLONG:
      return Type::U64;
    case NPY_FLOAT:
      return Type::F32;
    case NPY_DOUBLE:
      return Type::F64;
    case NPY_HALF:
      return Type::F16;
    default:
      return ml_type_of(PyArray_DESCR(array)->typeobj);
  }
}

bool failed() {
  const bool raised = PyErr_Occurred() != nullptr;
  if (raised) PyErr_Clear();
  return raised;
}

bool read_scalar(PyObject* object, Type type, uint64_t& word) {
  if (PyFloat_CheckExact(object) && is_float(type)) {
    word = Number::real(type, PyFloat_AS_DOUBLE(object)).word();
    return true;
  }
  if (PyObject_TypeCheck(object, numpy.boolean)) object = PyObject_IsTrue(object) ? Py_True : Py_False;
  const auto read_as_real = [&] {
    word = Number::real(type, PyFloat_AsDouble(object)).word();
    return !failed();
  };
  if (!PyLong_Check(object) && !PyObject_TypeCheck(object, numpy.integer)) {
    return is_float(type) && is_real(object) && read_as_real();
  }
  int overflow = 0;
  Number number = Number::of(Type::I64, PyLong_AsLongLongAndOverflow(object, &overflow));
  if (overflow != 0) {
    number = {Type::U64, PyLong_AsUnsignedLongLong(py::reinterpret_steal<py::object>(PyNumber_Index(object)).ptr())};
    if (failed()) return is_float(type) && read_as_real();
  }
  word = number.cast(type).word();
  return is_float(type) || type == Type::U1 || number.fits(type);
}

}  // namespace

void import_numpy_types() {
  const py::module_ module = py::module_::import("numpy");
  const auto type = [&](const char* name) {
    return reinterpret_cast<PyTypeObject*>(py::object(module.attr(name)).release().ptr());
  };
  numpy = {type("ndarray"), type("floating"), type("integer"), type("bool_")};
}

bool same_value(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (is_real(a)) {
    return std::bit_cast<uint64_t>(PyFloat_AsDouble(a)) == std::bit_cast<uint64_t>(PyFloat_AsDouble(b));
  }
  if (PyTuple_Check(a) || PyList_CheckExact(a)) {
    const auto items = [](PyObject* of) { return std::span(PySequence_Fast_ITEMS(of), PySequence_Fast_GET_SIZE(of)); };
    return std::ranges::equal(items(a), items(b), same_value);
  }
  const int equal = PyObject_RichCompareBool(a, b, Py_EQ);
  return !failed() && equal == 1;
}

bool same_contents(PyObject* array, PyObject* snapshot) {
  if (PyTuple_Check(snapshot)) return same_value(py::tuple(py::reinterpret_borrow<py::object>(array)).ptr(), snapshot);
  if (PyList_Check(snapshot)) return same_value(py::handle(array).attr("tolist")().ptr(), PyList_GET_ITEM(snapshot, 0));
  PyArrayObject* now = as_array(array);
  PyArrayObject* then = as_array(snapshot);
  const auto shape = [](PyArrayObject* of) { return std::span(PyArray_DIMS(of), PyArray_NDIM(of)); };
  if (!now || !std::ranges::equal(shape(now), shape(then)) ||
      !same_value(reinterpret_cast<PyObject*>(PyArray_DESCR(now)), reinterpret_cast<PyObject*>(PyArray_DESCR(then)))) {
    return false;
  }
  if (!PyArray_IS_C_CONTIGUOUS(now) || type_of(now) == Type::Void) {
    return py::handle(array).attr("tobytes")().equal(py::handle(snapshot).attr("tobytes")());
  }
  int64_t bytes = size_of(type_of(now));
  for (const int64_t extent : shape(now)) bytes *= extent;
  return std::memcmp(PyArray_DATA(now), PyArray_DATA(then), bytes) == 0;
}

bool read_scalars(PyObject* object, Type type, std::span<const int64_t> shape, uint64_t*& words) {
  if (shape.empty()) return read_scalar(object, type, *words++);
  auto source = py::reinterpret_borrow<py::object>(object);
  if (!PyList_Check(object) && !PyTuple_Check(object)) {
    // NumPy arrays and our host matrices.
    static PyObject* const tolist = PyUnicode_InternFromString("tolist");
    source = py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(object, tolist));
    if (failed()) {
      const bool suits = !PyUnicode_Check(object) && PySequence_Size(object) == shape[0];
      if (failed() || !suits) return false;
      source = py::reinterpret_steal<py::object>(PySequence_List(object));
    }
    if (failed() || !PyList_Check(source.ptr())) return false;
  }
  const std::span items(PySequence_Fast_ITEMS(source.ptr()), PySequence_Fast_GET_SIZE(source.ptr()));
  return std::ssize(items) == shape[0] &&
         std::ranges::all_of(items, [&](PyObject* item) { return read_scalars(item, type, shape.subspan(1), words); });
}

bool view_numpy_array(PyObject* object, Type type, int rank, ArrayView& view) {
  PyArrayObject* array = as_array(object);
  if (!array || PyArray_NDIM(array) != rank || type_of(array) != type) return false;
  // A masked array's data is not its value.
  if (Py_TYPE(object) != numpy.array && PyObject_HasAttrString(object, "_mask")) return false;
  view = {static_cast<std::byte*>(PyArray_DATA(array)), PyArray_DIMS(array), PyArray_STRIDES(array),
          PyArray_ISWRITEABLE(array) != 0, true};
  return true;
}

py::object number_to_python(Number number) {
  if (is_float(number.type)) return py::float_(number.as_real());
  return is_signed(number.type) ? py::int_(number.as_int()) : py::int_(number.bits);
}

py::dict operator_arities() {
  py::dict arities;
  for (const frontend::Operator& op : frontend::operators())
    arities[py::str(op.name.data(), op.name.size())] = op.arity;
  return arities;
}

}  // namespace qd::python

// The base class of containers, which does the host's `x[i]` and `x[i] = v`. It takes only the plain cases, and leaves
// the rest, every mistake included, to the methods `_get` and `_set`.
#include "quadrants/python/elements.h"

#include <algorithm>
#include <cstring>

#include "quadrants/python/interception.h"
#include "quadrants/python/values.h"

namespace qd::python {
namespace {

constexpr size_t kMaxRank = 12;
constexpr size_t kMaxComponents = 64;

using Index = std::array<int64_t, kMaxRank>;

// None of these objects refers back to the container, so the collector need not know them.
struct Attachment : Attached {
  py::object view_element;  // makes a vector or matrix from zero-based indices
  py::object thread;        // its `trace` is None outside kernels
  Index origin{};
};

struct Elements {
  PyObject_HEAD Attachment attached;
};

PyTypeObject* elements_type = nullptr;
uint64_t last_serial = 0;

Attachment& attachment_of(PyObject* object) { return reinterpret_cast<Elements*>(object)->attached; }

size_t rank_of(const Storage& storage) { return storage.extents.size() - storage.element_rank; }

// The element's distance in bytes, if this is the host and `key` is a valid index made of Python ints.
std::optional<int64_t> locate(const Attachment& self, PyObject* key, Index& index) {
  static PyObject* const trace_name = PyUnicode_InternFromString("trace");
  if (self.serial == 0) return std::nullopt;
  const auto trace = py::reinterpret_steal<py::object>(PyObject_GetAttr(self.thread.ptr(), trace_name));
  if (!trace) throw py::error_already_set();
  if (!trace.is_none() || self.serial == 0) return std::nullopt;
  const std::span<PyObject* const> parts = PyTuple_CheckExact(key)
                                               ? std::span(PySequence_Fast_ITEMS(key), PyTuple_GET_SIZE(key))
                                               : std::span(&key, key == Py_None ? 0 : 1);
  if (parts.size() != rank_of(*self.storage)) return std::nullopt;
  int64_t distance = 0;
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    if (!PyLong_CheckExact(parts[axis])) return std::nullopt;
    int overflow = 0;
    const int64_t given = PyLong_AsLongLongAndOverflow(parts[axis], &overflow);
    const int64_t first = self.origin[axis];
    if (overflow != 0 || given < first || given >= first + self.storage->extents[axis]) return std::nullopt;
    index[axis] = given - first;
    distance += index[axis] * self.storage->strides[axis];
  }
  return distance;
}

void copy_scalar(const Storage& storage, void* to, const void* from, runtime::Direction direction) {
  if (storage.device().is_host) {
    std::memcpy(to, from, size_of(storage.type));
    return;
  }
  const py::gil_scoped_release released;
  storage.device().copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), size_of(storage.type),
                        direction);
}

py::object read(PyObject* object, PyObject* key) {
  const Attachment& self = attachment_of(object);
  Index index;
  const auto distance = locate(self, key, index);
  if (!distance) return py::handle(object).attr("_get")(py::handle(key));
  const py::object kept = self.owner;  // against a reset in another thread
  const Storage& storage = *self.storage;
  if (storage.element_rank != 0) {
    const py::object view_element = self.view_element;
    py::tuple indices(rank_of(storage));
    for (size_t axis = 0; axis < indices.size(); ++axis) indices[axis] = index[axis];
    return view_element(indices);
  }
  uint64_t word = 0;
  copy_scalar(storage, &word, storage.buffer.get() + *distance, runtime::Direction::ToHost);
  return storage.type == Type::U1 ? py::bool_(word != 0) : number_to_python(Number::from_word(storage.type, word));
}

bool try_write(const Attachment& self, PyObject* key, PyObject* value) {
  Index index;
  const auto distance = locate(self, key, index);
  if (!distance) return false;
  const py::object kept = self.owner;
  const Storage& storage = *self.storage;
  const auto shape = std::span(storage.extents).last(storage.element_rank);
  const auto strides = std::span(storage.strides).last(storage.element_rank);
  const int64_t columns = shape.size() == 2 ? shape[1] : 1;
  const int64_t count = shape.empty() ? 1 : shape[0] * columns;
  // A GPU is better served by one copy for each run of components.
  if (shape.size() > 2 || std::cmp_greater(count, storage.device().is_host ? kMaxComponents : 1)) return false;
  std::array<uint64_t, kMaxComponents> words;
  uint64_t* next = words.data();
  if (!read_scalars(value, storage.type, shape, next)) return false;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t within = shape.empty() ? 0 : i / columns * strides.front() + i % columns * strides.back();
    copy_scalar(storage, storage.buffer.get() + *distance + within, &words[i], runtime::Direction::ToDevice);
  }
  return true;
}

PyObject* get_item(PyObject* object, PyObject* key) {
  try {
    return read(object, key).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

int set_item(PyObject* object, PyObject* key, PyObject* value) {
  try {
    if (!value) throw py::type_error("the elements of a field or ndarray cannot be deleted");
    if (launch_interceptor || !try_write(attachment_of(object), key, value))
      py::handle(object).attr("_set")(py::handle(key), py::handle(value));
    return 0;
  } catch (...) {
    set_python_error();
    return -1;
  }
}

PyObject* attach(PyObject* object, PyObject* args) {
  try {
    const auto [owner, origin, view_element, thread] =
        py::handle(args).cast<std::tuple<py::object, std::vector<int64_t>, py::object, py::object>>();
    Attachment made{{++last_serial, owner, &owner.cast<const Storage&>()}, view_element, thread};
    if (origin.size() > kMaxRank || origin.size() != rank_of(*made.storage))
      throw py::value_error("the origin needs one index for each axis");
    std::ranges::copy(origin, made.origin.begin());
    std::swap(attachment_of(object), made);
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

PyObject* detach(PyObject* object, PyObject* /*unused*/) {
  attachment_of(object).serial = 0;
  if (KeepAttached::count == 0) std::exchange(attachment_of(object), {});
  Py_RETURN_NONE;
}

PyObject* create(PyTypeObject* type, PyObject* /*args*/, PyObject* /*kwargs*/) {
  PyObject* object = type->tp_alloc(type, 0);
  if (object) std::construct_at(&attachment_of(object));
  return object;
}

void destroy(PyObject* object) {
  std::destroy_at(&attachment_of(object));
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

}  // namespace

bool is_container_type(PyTypeObject* type) { return PyType_IsSubtype(type, elements_type) != 0; }

void bind_elements(py::module_& module) {
  static PyMethodDef methods[] = {
      {"_attach", attach, METH_VARARGS, nullptr}, {"_detach", detach, METH_NOARGS, nullptr}, {}};
  const auto slot = [](int id, auto* value) { return PyType_Slot{id, reinterpret_cast<void*>(value)}; };
  static PyType_Slot slots[] = {slot(Py_tp_new, create),         slot(Py_tp_dealloc, destroy),
                                slot(Py_mp_subscript, get_item), slot(Py_mp_ass_subscript, set_item),
                                slot(Py_tp_methods, methods),    {}};
  static PyType_Spec spec{"quadrants._core.Elements", sizeof(Elements), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                          slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  elements_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("Elements") = py::reinterpret_steal<py::object>(type);
}

}  // namespace qd::python

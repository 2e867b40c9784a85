#include "quadrants/python/array_library.h"

#include <fmt/format.h>

#include "quadrants/runtime/errors.h"

namespace qd::python {
namespace {

// Null unless `capsule` holds a T.
template <class T>
T* contents(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, T::kCapsuleName)) return nullptr;
  return static_cast<T*>(PyCapsule_GetPointer(capsule, T::kCapsuleName));
}

const dlpack::ExchangeApi* usable_api(py::handle capsule) {
  const auto* newest = contents<const dlpack::ExchangeApi>(capsule.ptr());
  const dlpack::ExchangeApiHeader* header = newest ? &newest->header : nullptr;
  while (header && header->version.major != dlpack::kVersion.major) header = header->prev_api;
  return reinterpret_cast<const dlpack::ExchangeApi*>(header);
}

void read_versioned(const dlpack::ManagedTensorVersioned& managed, Loan& loan) {
  if (managed.version.major != dlpack::kVersion.major)
    throw ArgumentError(fmt::format("it uses version {} of DLPack, not 1", managed.version.major));
  loan.tensor = managed.dl_tensor;
  // What is written to a copy would be lost.
  loan.writable = (managed.flags & (dlpack::kReadOnly | dlpack::kIsCopied)) == 0;
}

// The capsule stays unconsumed, so dropping it runs the deleter.
void read_capsule(Loan& loan) {
  if (const auto* versioned = contents<dlpack::ManagedTensorVersioned>(loan.capsule)) {
    read_versioned(*versioned, loan);
  } else if (const auto* managed = contents<dlpack::ManagedTensor>(loan.capsule)) {
    loan.tensor = managed->dl_tensor;
  } else {
    throw ArgumentError("its __dlpack__ did not return an unused DLPack capsule");
  }
}

}  // namespace

void Loan::end() const {
  Py_XDECREF(capsule);
  if (managed && managed->deleter) managed->deleter(managed);
}

dlpack::Device to_dlpack_device(std::optional<runtime::GpuId> gpu) {
  if (!gpu) return {dlpack::DeviceType::Cpu, 0};
  return {gpu->vendor == GpuVendor::Nvidia ? dlpack::DeviceType::Cuda : dlpack::DeviceType::Rocm, gpu->index};
}

ArrayLibrary::ArrayLibrary(py::handle protocol)
    : protocol_(py::reinterpret_borrow<py::object>(protocol)),
      export_(protocol.attr("export")),
      note_use_(protocol.attr("note_use")),
      current_stream_(protocol.attr("current_stream")),
      api_(usable_api(protocol.attr("exchange_api"))),
      is_torch_(!protocol.attr("torch_samples").is_none()) {
  if (const py::object base = protocol.attr("base"); PyType_Check(base.ptr()))
    base_ = reinterpret_cast<PyTypeObject*>(base.ptr());
  if (!is_torch_) return;
  shortcuts_ = TorchShortcuts::find(protocol.attr("torch_samples"));
  unchecked_export_ = protocol.attr("torch_samples").attr("unchecked_export");
}

bool ArrayLibrary::borrow_plain_tensor(PyObject* tensor, Loan& loan) const {
  bool is_lent = false;
  if (api_ && api_->dltensor_from_py_object_no_sync) {
    // This form allocates nothing. It has no flags, but no tensor is read-only.
    is_lent = api_->dltensor_from_py_object_no_sync(tensor, &loan.tensor) == 0;
  } else {
    loan.capsule = PyObject_CallOneArg(unchecked_export_.ptr(), tensor);
    is_lent = loan.capsule != nullptr;
    if (is_lent) read_capsule(loan);
  }
  if (is_lent && shortcuts_->is_plain(tensor, loan.tensor)) return true;
  PyErr_Clear();
  Py_CLEAR(loan.capsule);
  return false;
}

void ArrayLibrary::borrow(PyObject* array, Loan& loan) const {
  loan = {.writable = true};
  if (shortcuts_ && borrow_plain_tensor(array, loan)) return;
  if (api_ && !is_torch_) {
    if (api_->managed_tensor_from_py_object_no_sync(array, &loan.managed) != 0) throw py::error_already_set();
    read_versioned(*loan.managed, loan);
  } else {
    loan.capsule = export_(py::handle(array)).release().ptr();
    read_capsule(loan);
  }
}

void ArrayLibrary::note_use(PyObject* array, bool written) const {
  if (shortcuts_ && !shortcuts_->lacks_gradient(array)) {
    if (written) shortcuts_->note_write(array);
  } else if (!note_use_.is_none()) {
    note_use_(py::handle(array), written);
  }
}

void* ArrayLibrary::current_stream(runtime::GpuId gpu) const {
  const py::gil_scoped_acquire gil;
  if (!api_) return reinterpret_cast<void*>(current_stream_(gpu.index).cast<uintptr_t>());
  void* stream = nullptr;
  if (api_->current_work_stream(to_dlpack_device(gpu).device_type, gpu.index, &stream) != 0)
    throw py::error_already_set();
  return stream;
}

}  // namespace qd::python

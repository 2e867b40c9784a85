#pragma once

#include "quadrants/python/dlpack.h"
#include "quadrants/python/torch_shortcuts.h"
#include "quadrants/runtime/device.h"

namespace qd::python {

// Another library's array, for as long as a launch needs it. It is trivial, so that it can be on the stack in any
// number.
struct Loan {
  // Needs the GIL.
  void end() const;

  dlpack::Tensor tensor;
  bool writable;
  // What keeps `tensor` valid, unless the array itself does.
  PyObject* capsule;
  dlpack::ManagedTensorVersioned* managed;
};

// How to borrow the arrays of one library. It is never destroyed, because devices keep it as a peer.
class ArrayLibrary final : public runtime::Peer {
 public:
  // Takes a `quadrants.interop.library.Protocol`.
  explicit ArrayLibrary(py::handle protocol);

  bool may_own(PyObject* array) const { return !base_ || PyObject_TypeCheck(array, base_); }
  // Throws if the array cannot be lent. The loan must be ended in either case.
  void borrow(PyObject* array, Loan& loan) const;
  // Just before a kernel that takes the array is launched.
  void note_use(PyObject* array, bool written) const;

  bool tells_its_stream() const { return api_ || !current_stream_.is_none(); }
  void* current_stream(runtime::GpuId gpu) const override;

 private:
  // Leaves any other tensor to `export_`, which can say what is wrong with it.
  bool borrow_plain_tensor(PyObject* tensor, Loan& loan) const;

  py::object protocol_;
  py::object export_;
  py::object unchecked_export_;
  py::object note_use_;
  py::object current_stream_;
  PyTypeObject* base_ = nullptr;
  const dlpack::ExchangeApi* api_ = nullptr;
  bool is_torch_;
  std::optional<TorchShortcuts> shortcuts_;
};

dlpack::Device to_dlpack_device(std::optional<runtime::GpuId> gpu);

}  // namespace qd::python

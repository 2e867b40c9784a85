#pragma once

#include <optional>

#include "quadrants/python/bindings.h"
#include "quadrants/python/dlpack.h"

namespace qd::python {

// Asks PyTorch's C++ library what DLPack does not say about a tensor. The Python methods for that cost more than a
// launch, and run Python code for a subclass or under `torch.set_default_device`.
class TorchShortcuts {
 public:
  // Tries each function on the samples of `quadrants.interop.pytorch.Samples`. Gives nothing if one is missing or
  // answers wrongly, as it might in another version.
  static std::optional<TorchShortcuts> find(py::handle samples);

  // Whether the memory that `view` describes exists, and holds the tensor's values.
  bool is_plain(PyObject* tensor, const dlpack::Tensor& view) const;
  bool lacks_gradient(PyObject* tensor) const;
  // Tells autograd, which then refuses to use a value that it saved before.
  void note_write(PyObject* tensor) const;

 private:
  // An at::Tensor is one pointer, to its TensorImpl.
  using Tensor = void* const*;

  Tensor unwrap(PyObject* tensor) const { return reinterpret_cast<Tensor>(tensor + 1) + words_ahead_; }
  bool works_on(py::handle samples);

  bool (*is_neg_)(Tensor) = nullptr;
  bool (*is_inference_)(Tensor) = nullptr;
  void (*bump_version_)(Tensor) = nullptr;
  bool (*requires_grad_)(void*) = nullptr;
  Tensor (*grad_)(void*) = nullptr;
  int32_t (*storage_offset_)(Tensor, int64_t*) = nullptr;
  int32_t (*storage_bytes_)(Tensor, int64_t*) = nullptr;
  void* undefined_ = nullptr;
  int words_ahead_ = 0;  // between the header of a Python tensor and its at::Tensor
};

}  // namespace qd::python

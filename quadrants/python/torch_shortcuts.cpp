#include "quadrants/python/torch_shortcuts.h"

#include <dlfcn.h>

namespace qd::python {

std::optional<TorchShortcuts> TorchShortcuts::find(py::handle samples) {
  // The search covers the libraries that this one needs.
  void* library = dlopen(samples.attr("library").cast<std::string>().c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto bind = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  TorchShortcuts found;
  const bool complete = library && bind(found.is_neg_, "_ZN2at6native6is_negERKNS_6TensorE") &&
                        bind(found.is_inference_, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
                        bind(found.bump_version_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
                        bind(found.requires_grad_, "_ZNK3c1010TensorImpl13requires_gradEv") &&
                        bind(found.grad_, "_ZNK3c1010TensorImpl4gradEv") &&
                        bind(found.storage_offset_, "aoti_torch_get_storage_offset") &&
                        bind(found.storage_bytes_, "aoti_torch_get_storage_size");
  // Older versions put a flag first.
  for (; complete && found.words_ahead_ < 2; ++found.words_ahead_) {
    if (found.works_on(samples)) return found;
  }
  return std::nullopt;
}

bool TorchShortcuts::works_on(py::handle samples) {
  const py::object plain = samples.attr("plain");
  const py::object negated = samples.attr("negated");
  const py::object leaf = samples.attr("leaf");
  for (const py::object& sample : {plain, negated, leaf}) {
    if (reinterpret_cast<uintptr_t>(*unwrap(sample.ptr())) != sample.attr("_cdata").cast<uintptr_t>()) return false;
  }
  undefined_ = *grad_(*unwrap(plain.ptr()));
  const auto version = plain.attr("_version").cast<int64_t>();
  note_write(plain.ptr());
  return plain.attr("_version").cast<int64_t>() == version + 1 && is_neg_(unwrap(negated.ptr())) &&
         !is_neg_(unwrap(plain.ptr())) && lacks_gradient(leaf.ptr()) && !lacks_gradient(plain.ptr());
}

bool TorchShortcuts::is_plain(PyObject* tensor, const dlpack::Tensor& view) const {
  int64_t offset = 0;
  int64_t bytes = 0;
  if (is_neg_(unwrap(tensor)) || (view.ndim != 0 && !view.strides)) return false;
  if (storage_offset_(unwrap(tensor), &offset) != 0 || storage_bytes_(unwrap(tensor), &bytes) != 0) return false;
  int64_t last = offset;
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (view.shape[axis] == 0) return true;
    last += (view.shape[axis] - 1) * view.strides[axis];
  }
  const int64_t item = view.dtype.bits / 8;
  const uint64_t start = reinterpret_cast<uintptr_t>(view.data) + view.byte_offset - offset * item;
  return start != 0 && (last + 1) * item <= bytes;
}

bool TorchShortcuts::lacks_gradient(PyObject* tensor) const {
  void* implementation = *unwrap(tensor);
  return requires_grad_(implementation) && *grad_(implementation) == undefined_;
}

void TorchShortcuts::note_write(PyObject* tensor) const {
  if (!is_inference_(unwrap(tensor))) bump_version_(unwrap(tensor));
}

}  // namespace qd::python

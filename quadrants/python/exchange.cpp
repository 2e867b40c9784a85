// DLPack in both directions: capsules of our storage, and the libraries whose arrays kernels take.

#include <algorithm>

#include "quadrants/python/foreign_arrays.h"
#include "quadrants/runtime/cpu/memory.h"

namespace qd::python {
namespace {

using py::literals::operator""_a;
using runtime::Direction;

// It holds nothing of Python's, so the deleter can run on any thread, and after the interpreter has ended.
struct Export {
  runtime::Buffer buffer;
  dlpack::Device device;
  Type type;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  bool is_copy = false;
};

Export view_of(const Storage& storage) {
  Export view{storage.buffer, to_dlpack_device(storage.runtime->gpu()), storage.type, storage.extents, storage.strides};
  for (int64_t& stride : view.strides) {
    if (stride % size_of(storage.type) != 0) throw py::buffer_error("DLPack cannot describe this array's strides");
    stride /= size_of(storage.type);
  }
  return view;
}

Export copy_of(const Storage& storage, bool to_host) {
  Export copy = view_of(storage);
  const py::gil_scoped_release released;
  runtime::Device& device = storage.device();
  copy.is_copy = true;
  if (to_host) copy.device = to_dlpack_device(std::nullopt);
  copy.buffer = to_host ? runtime::allocate_zeroed(storage.bytes)
                        : device.allocate(storage.bytes, runtime::Contents::Unspecified);
  device.copy(copy.buffer.get(), storage.buffer.get(), storage.bytes, to_host ? Direction::ToHost : Direction::Within);
  return copy;
}

template <class Managed>
py::object capsule_of(Export exported) {
  struct Owner {
    Export exported;
    Managed managed{};
  };
  auto owner = std::make_unique<Owner>(std::move(exported));
  auto& [own, managed] = *owner;
  managed.dl_tensor = {
      own.buffer.get(),   own.device,        static_cast<int32_t>(own.extents.size()), dlpack::data_type(own.type),
      own.extents.data(), own.strides.data()};
  managed.manager_ctx = owner.get();
  managed.deleter = [](Managed* self) { delete static_cast<Owner*>(self->manager_ctx); };
  if constexpr (std::is_same_v<Managed, dlpack::ManagedTensorVersioned>) {
    managed.version = dlpack::kVersion;
    managed.flags = own.is_copy ? dlpack::kIsCopied : 0;
  }
  PyObject* capsule = PyCapsule_New(&managed, Managed::kCapsuleName, [](PyObject* self) {
    // A consumer renames the capsule, and calls the deleter itself.
    if (!PyCapsule_IsValid(self, Managed::kCapsuleName)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::kCapsuleName));
    unused->deleter(unused);
  });
  if (!capsule) throw py::error_already_set();
  std::ignore = owner.release();
  return py::reinterpret_steal<py::object>(capsule);
}

}  // namespace

void bind_exchange(py::module_& module) {
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  module.def(
      "to_dlpack",
      [](const Storage& storage, bool versioned, bool copy, bool to_host) {
        Export exported = copy ? copy_of(storage, to_host) : view_of(storage);
        return versioned ? capsule_of<dlpack::ManagedTensorVersioned>(std::move(exported))
                         : capsule_of<dlpack::ManagedTensor>(std::move(exported));
      },
      "storage"_a, "versioned"_a, "copy"_a = false, "to_host"_a = false);
  module.def("dlpack_device", [](const Storage& storage) {
    const dlpack::Device device = to_dlpack_device(storage.runtime->gpu());
    return std::pair(static_cast<int>(device.device_type), device.device_id);
  });
  module.def(
      "hand_over",
      [](const Storage& storage, uintptr_t stream) { storage.device().hand_over(reinterpret_cast<void*>(stream)); },
      WithoutGil());

  py::class_<ArrayLibrary, std::unique_ptr<ArrayLibrary, py::nodelete>>(module, "ArrayLibrary")
      .def(py::init<py::handle>())
      .def("describe",
           [](const ArrayLibrary& library, py::handle array) { return ForeignArrays::describe(library, array.ptr()); })
      .def(
          "share_device",
          [](const ArrayLibrary& library, const Storage& storage) { storage.device().follow(library, nullptr); },
          WithoutGil());
}

}  // namespace qd::python

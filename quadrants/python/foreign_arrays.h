#pragma once

#include "quadrants/api/launchable.h"
#include "quadrants/python/array_library.h"

namespace qd::python {

// The arrays of other libraries that one launch takes through DLPack. It has them on loan until it is destroyed.
class ForeignArrays {
 public:
  struct Entry {
    Loan loan;
    const ArrayLibrary* library;
    PyObject* array;
    size_t parameter;
    std::optional<runtime::GpuId> gpu;
  };

  // The caller supplies the room: an entry for each array, and two words for each axis.
  ForeignArrays(std::span<Entry> entries, std::span<int64_t> words) : entries_(entries.data()), words_(words.data()) {}
  ForeignArrays(const ForeignArrays&) = delete;
  ~ForeignArrays() {
    for (const Entry& entry : entries()) entry.loan.end();
  }

  bool empty() const { return count_ == 0; }
  // Whether `array` can be passed, and is of this type and rank. The caller keeps it alive.
  bool bind(const ArrayLibrary& library, PyObject* array, Type type, int rank, size_t parameter, ArrayView& view);
  // Stands in for Launchable::launch.
  void launch(Launchable& kernel, std::span<uint64_t> slots, std::span<const ArrayView> arrays,
              std::span<uint64_t> results, runtime::Host& host) const;
  // Where the array that was bound last is.
  std::optional<runtime::GpuId> latest_gpu() const { return entries().back().gpu; }
  // Orders the work that follows with the libraries' streams. Returns whether it must then be waited for, by `finish`.
  bool follow_streams(Runtime& runtime, runtime::Host& host) const;
  static void finish(Runtime& runtime, runtime::Host& host);

  // Returns the type and the extents of an array, or throws the reason why it cannot be passed.
  static std::pair<Type, std::vector<int64_t>> describe(const ArrayLibrary& library, PyObject* array);

 private:
  std::span<const Entry> entries() const { return {entries_, count_}; }
  const Entry& borrow(const ArrayLibrary& library, PyObject* array, size_t parameter);

  Entry* entries_;
  int64_t* words_;
  size_t count_ = 0;
};

}  // namespace qd::python

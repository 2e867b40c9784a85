#pragma once

#include "quadrants/api/kernel.h"
#include "quadrants/python/attribute_cache.h"
#include "quadrants/python/bindings.h"

namespace qd::python {

class ArrayLibrary;

inline constexpr const char* kChangedWhileCompiling =
    "an array that the kernel uses changed while it was being compiled";

// How to call one specialisation: the outside values that its trace read, in order. Each step fetches one of them
// again, and either tests that the compiled code still applies or passes the value to it.
//
// Python objects are borrowed. The specialisation that owns the plan keeps them alive, where the collector sees them.
class Plan {
 public:
  enum class Source : uint8_t { Argument, Global, Cell, Attribute, Item, Constant, Again };
  enum class Test : uint8_t {
    Nothing,
    Absent,
    Identical,   // to `expected`, which is only an address
    SameAsStep,  // as step `number`
    Equal,
    OfType,
    Length,      // `number`
    Contents,    // `expected` is a NumPy array, a tuple of a mapping's keys, or a list around what `tolist` gave
    Scalars,     // passes `shape` values of `type`, from slot `number`
    NumPyArray,  // passes array `number`, of `type`, `rank` and elements of `shape`
    OwnArray,
    ForeignArray,  // of the library `expected`
  };

  struct Step {
    Source source;
    uint32_t parent;  // a step, or an argument's position
    PyObject* holder;
    PyObject* key;
    Test test;
    PyObject* expected;
    int64_t number;
    Type type;
    int rank;
    std::vector<int64_t> shape;
    const ArrayLibrary* library = nullptr;
  };

  // `fields` has, for each array parameter, its storage if that is the same in every launch.
  Plan(std::shared_ptr<Launchable> kernel, std::vector<Step> steps, const std::vector<const Storage*>& fields,
       PyObject* convert_results);

  // The first step that fails, or -1. It takes no account of `retired`.
  int64_t mismatch(PyObject* const* arguments) const;
  // Launches and returns the kernel's result, or a null object if the plan does not apply. Straight after the trace,
  // `fresh` skips the guards. `stream` may be null.
  py::object call(PyObject* const* arguments, bool fresh, runtime::Device* stream) const;

  // For a plan that was just traced with these arguments. Returns the IR, the LLVM module, the assembly and the image.
  py::tuple compile(PyObject* const* arguments, const std::string& target) const;
  Explanation explain(PyObject* const* arguments) const;
  std::vector<Layout> layouts(PyObject* const* arguments, bool on_gpu) const;

  // Set once an object that a guard knows by its address has died. The plan then never applies again.
  bool retired = false;

 private:
  class Binding;

  // What a warm call needs of a step. It is small, because hundreds of them should stay in the first-level cache.
  struct Fetch {
    AttributeCache attribute;
    PyTypeObject* ndarray_type = nullptr;  // if this also stands for the next step, which passes the ndarray's storage
    uint64_t serial = 0;                   // of the ndarray that was here in the recent launch
    uint32_t step;
    uint32_t parent;
    uint32_t dictionary;  // where the walk holds the parent's
    Source source;
  };

  // The last launch that had all its arrays on the device. One with the same arrays need not examine them again. The
  // GIL guards this.
  struct Recent {
    std::vector<uint64_t> slots;
    const runtime::Executable* executable = nullptr;
    uint64_t changes = 0;
  };

  // Calls `use` with a new Binding, whose memory is on the stack.
  template <class Use>
  auto with_binding(Use use) const;
  // Calls `use` with the compiler's kernel and the arrays, for a plan that was just traced.
  template <class Use>
  auto with_arrays(PyObject* const* arguments, Use use) const;
  bool is_storage_of_last(const Step& step, uint32_t position) const;
  void launch(Binding& binding, std::span<uint64_t> results, runtime::Device* stream) const;
  py::object to_python(std::span<const uint64_t> words) const;

  std::shared_ptr<Launchable> kernel_;
  std::vector<Step> steps_;
  mutable std::vector<Fetch> fetches_;
  mutable Recent recent_;
  uint32_t objects_;  // that a walk holds: one for each step, then the dictionaries of those that are parents
  std::vector<ArrayView> fixed_arrays_;
  PyObject* convert_results_;
  size_t foreign_arrays_ = 0;
  size_t foreign_axes_ = 0;
};

}  // namespace qd::python

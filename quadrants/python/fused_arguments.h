// Matching a call of a fused function against the call that was recorded.
#pragma once

#include "quadrants/api/fused.h"
#include "quadrants/python/foreign_arrays.h"

namespace qd::python {

// What one argument, or one item inside an argument, must be. It borrows from a `quadrants.fusion.arguments.Part`.
struct Part {
  enum class Form : uint8_t {
    Same,       // as `expected`
    Identical,  // to the object at the address `expected`, which a guard shows to be alive
    Sequence,   // of the class `expected`; its `count` items follow
    Mapping,    // a dict whose keys are the tuple `expected`; its values follow
    Number,     // of the class `expected`, passed as `type`
    NumPy,      // of the class `expected`
    Own,        // of the class `expected`; `helper` gives its storage
    Foreign,    // of the class `expected`; `helper`, unless it is None, says whether autograd is recording
  };

  explicit Part(py::handle part);
  bool is_array() const { return form >= Form::NumPy; }

  Form form;
  PyObject* expected;
  PyObject* helper;
  Type type;
  int count;  // of an array's axes
  bool on_host;
  const ArrayLibrary* library = nullptr;
};

// Collects the words and the memory of one call. The caller supplies all the room, and keeps the arguments alive.
class FusedArguments {
 public:
  FusedArguments(Runtime& runtime, uint64_t* words, Fused::Memory* buffers, PyObject** held, ForeignArrays& foreign)
      : runtime_(runtime), words_(words), buffers_(buffers), first_held_(held), held_(held), foreign_(foreign) {}
  FusedArguments(const FusedArguments&) = delete;
  ~FusedArguments() {
    while (held_ != first_held_) Py_DECREF(*--held_);
  }

  // Advances `part` past all that describes `object`.
  bool take(const Part*& part, PyObject* object);

 private:
  bool view(const Part& part, PyObject* object, ArrayView& view);
  PyObject* hold(PyObject* owned);

  Runtime& runtime_;
  uint64_t* words_;
  Fused::Memory* buffers_;
  PyObject** first_held_;
  PyObject** held_;  // at most two for each part
  ForeignArrays& foreign_;
};

}  // namespace qd::python

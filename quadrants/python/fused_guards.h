#pragma once

#include "quadrants/python/bindings.h"

namespace qd::python {

// Something outside its arguments that a fused function may have read. It borrows from a
// `quadrants.fusion.captures.Guard`.
class CaptureGuard {
 public:
  explicit CaptureGuard(py::handle guard);

  bool holds() const;

 private:
  enum class Form : uint8_t {
    Cell,
    Item,       // of a dict
    Items,      // of a list, or the keys of a dict
    Attribute,  // of the holder, or of what that refers to if it is a weak reference
    Contents,   // of a NumPy array
  };

  bool has_attribute() const;
  bool has_items() const;

  Form form_;
  PyObject* holder_;
  PyObject* key_;
  PyObject* expected_;  // null if the value is absent
};

}  // namespace qd::python

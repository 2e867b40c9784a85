#pragma once

#include "quadrants/python/bindings.h"
#include "quadrants/runtime/device.h"

namespace qd::python {

// The interpreter as the caller of a launch. It lets go of the GIL only for work that may take long.
class PythonHost final : public runtime::Host {
 public:
  ~PythonHost() override {
    if (released_) PyEval_RestoreThread(released_);
  }

  void print(std::string_view text) override;
  void warn(std::string_view message, const Location& where) override;
  void before_waiting() override {
    if (!released_) released_ = PyEval_SaveThread();
  }
  void watch(std::atomic<uint32_t>* stop) override;

 private:
  PyThreadState* released_ = nullptr;
};

}  // namespace qd::python

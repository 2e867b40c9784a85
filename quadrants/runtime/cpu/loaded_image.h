#pragma once

#include <memory>

#include "quadrants/core/artifact/abi.h"
#include "quadrants/core/artifact/artifact.h"

namespace qd::runtime {

// An image in executable memory, with its imports filled in.
class LoadedImage {
 public:
  // Profilers show the code as `name`.
  explicit LoadedImage(const Image& image, std::string_view name = "kernel");

  abi::Task task(uint64_t entry) const { return reinterpret_cast<abi::Task>(code_.get() + entry); }

 private:
  std::shared_ptr<std::byte> code_;
};

}  // namespace qd::runtime

// The IR as bytes, with nothing left out. Only the build that wrote them can read them, and it does not check them.
#pragma once

#include <string>
#include <string_view>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

void members(auto& archive, Warning& warning) {
  auto& [message, location] = warning;
  archive(message, location);
}

std::string to_bytes(const Function& function);
Function function_from_bytes(std::string_view bytes);

}  // namespace qd::ir

#pragma once

#include <string>
#include <string_view>

namespace qd::codegen {

// In lowercase hexadecimal.
std::string sha256(std::string_view bytes);

}  // namespace qd::codegen

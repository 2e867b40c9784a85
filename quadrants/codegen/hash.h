#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace qd::codegen {

// In lowercase hexadecimal.
std::string sha256(std::string_view bytes);
// Likewise, of the parts one after another. It is several times faster.
std::string blake3(std::initializer_list<std::string_view> parts);

}  // namespace qd::codegen

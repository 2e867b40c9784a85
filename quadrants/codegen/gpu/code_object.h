#pragma once

#include <string>
#include <string_view>

namespace qd::codegen {

// Links an amdgcn object into the shared object that HIP loads.
std::string link_code_object(std::string_view object);

}  // namespace qd::codegen

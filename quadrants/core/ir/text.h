// The IR as text, for dumps, reproducers and small tests of passes. Source locations are left out.
//
//   kernel "scale" slots 5 frame 0
//   array "x" f32 argument slot 1 class 0 element 0 ( ? 4 )
//   parallel i32:0 i32:#2 { %0:i32 |
//     %1:f32 = load @0 %0
//     %2:f32 = mul %1 f32:$4
//     store @0 %0 %2
//   }
//
// Words are separated by white space. Leaves stand in place: a constant (i32:0), an argument slot ($4), an extent's
// slot (#2) or undef. @0 is an array or a site. An array lists an extent and a stride for each axis, with ? for one
// that arrives at launch.
#pragma once

#include <string>
#include <string_view>

#include "quadrants/core/ir/function.h"

namespace qd::ir {

std::string to_text(const Function& function);

// Builds through the Builder, so the result is folded and numbered. Throws a CompileError on malformed text.
Function parse(std::string_view text);

}  // namespace qd::ir

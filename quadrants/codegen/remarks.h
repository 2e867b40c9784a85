#pragma once

#include <cstdint>
#include <string_view>

namespace qd::codegen {

// A decision about one IR node that bears on speed. A node that is emitted several times may get one each time.
struct Remark {
  enum class Kind : uint8_t { Lanes, Gather, Scatter, Check };

  Kind kind;
  uint32_t node;
  std::string_view reason;  // a literal
  int lanes = 1;
  // It is about the copy of a loop's body for the interior of a row. On a loop, it says that there is such a copy.
  bool interior = false;
};

}  // namespace qd::codegen

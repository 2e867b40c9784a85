#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quadrants/core/types.h"

namespace qd {

// What a launch must pass, and in which of the slots that abi.h describes.
struct Signature {
  struct Scalar {
    uint32_t slot;
    Type type;
  };
  struct Array {
    std::string name;
    Type type;
    uint32_t slot;
    uint32_t rank;  // with the element's axes
    uint32_t element_rank;
    bool fixed;     // only its address is passed
    bool is_field;  // it overlaps no other field
    bool accessed = false;
    bool written = false;
  };

  uint32_t slots = 0;
  std::vector<Scalar> scalars;
  std::vector<Array> arrays;
  std::vector<Type> results;
};

// Offsets into such an array fit an i32, with room for a constant displacement.
inline constexpr int64_t kMaxDisplacement = 1 << 23;
inline constexpr int64_t kSmallBytes = INT32_MAX - kMaxDisplacement;

// What a launch has seen of one array argument, and what code that is compiled for it therefore assumes.
struct Layout {
  uint16_t alias_of = 0;    // the first parameter of its alias class
  uint8_t short_row = 0;    // the last extent, for packed rows of a few scalars, such as positions of shape (n, 3)
  bool unit_stride = true;  // along the last axis, and inside an element
  bool small = true;        // it spans at most kSmallBytes
  bool aligned = false;     // to 16 bytes. Only a GPU gains from that, so only there is it noted
  bool shifted = false;     // it overlaps itself or another array other than element for element

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace qd

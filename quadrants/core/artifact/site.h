#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quadrants/core/types.h"

namespace qd {

// A source line. Index 0 of a location table means "unknown" and ends each chain of callers.
struct Location {
  std::string file;
  int line = 0;
  std::string function;
  std::string text;
  uint32_t caller = 0;
};

// The chain of inlined calls that ends at `location`, outermost first, laid out like a Python traceback.
std::string describe_location(std::span<const Location> table, uint32_t location);

// Text with holes. Device code reports only the holes' values; the host puts the two together.
struct Message {
  std::string format;  // fmt syntax
  std::vector<Type> types;
  int64_t origin = 0;  // added to the first value, an index that is checked from zero but shown as the user wrote it

  Message& add_text(std::string_view text);
  // `spec` is a format specification as in Python. Throws a CompileError if it does not suit `type`.
  Message& add_hole(Type type, std::string_view spec = {});
  std::string render(std::span<const uint64_t> words) const;
};

enum class SiteKind : uint8_t { Print, Assertion, Bounds, Division };

// A place where device code prints or can fail.
struct Site {
  SiteKind kind = SiteKind::Assertion;
  Message message;
  uint32_t location = 0;
};

}  // namespace qd

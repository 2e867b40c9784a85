#include "quadrants/core/artifact/site.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <cmath>

#include "quadrants/core/error.h"

namespace qd {

std::string describe_location(std::span<const Location> table, uint32_t location) {
  std::string chain;
  for (; location != 0; location = table[location].caller) {
    const Location& at = table[location];
    chain.insert(0, fmt::format("File \"{}\", line {}, in {}:\n{}", at.file, at.line, at.function,
                                at.text.empty() ? "" : "    " + at.text + "\n"));
  }
  return chain;
}

Message& Message::add_text(std::string_view text) {
  for (const char c : text) format.append(c == '{' || c == '}' ? 2 : 1, c);
  return *this;
}

Message& Message::add_hole(Type type, std::string_view spec) {
  if (spec.empty() && is_float(type)) spec = type == Type::F64 ? ".12f" : ".6f";
  // fmt would read the brace of "{:}" as a fill character if "<" or ">" came next.
  const Message hole{spec.empty() ? "{}" : fmt::format("{{:{}}}", spec), {type}};
  try {
    hole.render(std::array{uint64_t{0}});
  } catch (const fmt::format_error&) {
    throw CompileError(CompileError::Kind::Type,
                       fmt::format("'{}' is not a valid format for a value of type {}", spec, name_of(type)));
  }
  format += hole.format;
  types.push_back(type);
  return *this;
}

std::string Message::render(std::span<const uint64_t> words) const {
  fmt::dynamic_format_arg_store<fmt::format_context> values;
  for (size_t i = 0; i < types.size(); ++i) {
    Number number = Number::from_word(types[i], words[i]);
    if (i == 0 && origin != 0) number = Number::integer(number.type, number.bits + origin);
    if (is_float(number.type)) {
      // x86 makes NaNs with the sign bit set, which Python never shows.
      values.push_back(std::isnan(number.as_real()) ? std::fabs(number.as_real()) : number.as_real());
    } else if (is_signed(number.type)) {
      values.push_back(number.as_int());
    } else {
      values.push_back(number.bits);
    }
  }
  return fmt::vformat(format, values);
}

}  // namespace qd

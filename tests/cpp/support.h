#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace qd::test {

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != text.npos) return testing::AssertionSuccess() << "'" << part << "' is in:\n" << text;
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

template <class Error>
testing::AssertionResult throws(std::string_view message, auto&& action) {
  try {
    action();
  } catch (const Error& error) {
    return contains(error.what(), message);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace qd::test

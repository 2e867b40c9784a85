#include "quadrants/errors.h"

#include <charconv>

#include "quadrants/api/loaded_module.h"
#include "quadrants/core/error.h"
#include "quadrants/embed/state.h"

namespace quadrants {
namespace {

// The last of the locations that describe_location has put at the start of a message.
std::pair<std::string_view, int> innermost_location(std::string_view message) {
  constexpr std::string_view kBeforeFile = "\nFile \"";
  constexpr std::string_view kBeforeLine = "\", line ";
  std::pair<std::string_view, int> found;
  while (message.starts_with(kBeforeFile) || message.starts_with("\n    ")) {
    if (const size_t end = message.find(kBeforeLine); message.starts_with(kBeforeFile) && end != message.npos) {
      found.first = message.substr(kBeforeFile.size(), end - kBeforeFile.size());
      message.remove_prefix(end + kBeforeLine.size());
      std::from_chars(message.begin(), message.end(), found.second);
    }
    message.remove_prefix(std::min(message.find('\n', 1), message.size()));
  }
  return found;
}

}  // namespace

Error::~Error() = default;
std::string Error::file() const { return std::string(innermost_location(what()).first); }
int Error::line() const { return innermost_location(what()).second; }

void detail::rethrow_in_public() {
  try {
    throw;
  } catch (const qd::KernelFailure& error) {
    if (error.kind() == qd::SiteKind::Bounds) throw BoundsError(error.what());
    if (error.kind() == qd::SiteKind::Division) throw ZeroDivisionError(error.what());
    throw AssertionError(error.what());
  } catch (const qd::CompileError& error) {
    throw CompileError(error.what());
  } catch (const qd::ArgumentError& error) {
    throw ArgumentError(error.what());
  } catch (const qd::ModuleError& error) {
    throw ModuleError(error.what());
  } catch (const qd::DeviceError& error) {
    throw DeviceError(error.what());
  } catch (const qd::RuntimeError& error) {
    throw Error(error.what());
  } catch (const qd::InternalError& error) {
    throw Error(error.what());
  }
}

}  // namespace quadrants

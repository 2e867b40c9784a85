#include "quadrants/codegen/gpu/code_object.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <mutex>

#include "quadrants/core/error.h"

LLD_HAS_DRIVER(elf)

namespace qd::codegen {
namespace {

std::string path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot link a code object");
  return result;
}

}  // namespace

// lld knows only paths. It reads a memory file, but renames its output into place unless that is a pipe.
std::string link_code_object(std::string_view object) {
  const int input = checked(memfd_create("object", MFD_CLOEXEC));
  const llvm::scope_exit close_input([&] { close(input); });
  checked(write(input, object.data(), object.size()));

  std::array<int, 2> pipe{};
  checked(pipe2(pipe.data(), O_CLOEXEC));
  const llvm::scope_exit close_reader([&] { close(pipe[0]); });
  llvm::scope_exit close_writer([&] { close(pipe[1]); });
  std::string errors;
  // lld frees part of what it allocates only when its thread ends.
  std::future<void> linking = std::async(std::launch::async, [&, writer = std::move(close_writer)]() mutable {
    const auto close_when_done = std::move(writer);
    const std::string from = path_of(input);
    const std::string to = path_of(pipe[1]);
    llvm::raw_string_ostream messages(errors);
    static std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    lld::lldMain({"ld.lld", "--threads=1", "--no-undefined", "-shared", from.c_str(), "-o", to.c_str()}, messages,
                 messages, {{lld::Gnu, lld::elf::link}});
  });
  llvm::SmallString<0> image;
  llvm::consumeError(llvm::sys::fs::readNativeFileToEOF(pipe[0], image));
  linking.get();
  if (image.empty()) throw InternalError(errors);
  return std::string(image);
}

}  // namespace qd::codegen

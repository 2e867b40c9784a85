#include "quadrants/runtime/cpu/loaded_image.h"

#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <system_error>
#include <unordered_map>

#include "quadrants/runtime/cpu/cpu_launch.h"
#include "quadrants/runtime/cpu/parallel_for.h"
#include "quadrants/runtime/cpu/perf_map.h"
#include "quadrants/runtime/errors.h"

// sleef.h declares only the instruction sets that its includer is compiled for, and only addresses are needed here.
// clang-format off
#define SLEEF_FORMS(X, plain, fused, accuracy)                                  \
  X(Sleef_##plain##f4_##accuracy##sse4) X(Sleef_##plain##d2_##accuracy##sse4)   \
  X(Sleef_##fused##f8_##accuracy##avx2) X(Sleef_##fused##d4_##accuracy##avx2)   \
  X(Sleef_##fused##f16_##accuracy##avx512f) X(Sleef_##fused##d8_##accuracy##avx512f)
#define SLEEF_WIDTHS(X, name, accuracy) SLEEF_FORMS(X, name, name, accuracy)
#define SLEEF_DETERMINISTIC(X, name, accuracy) SLEEF_FORMS(X, cinz_##name, finz_##name, accuracy)
#define PERIODIC_FUNCTIONS(Y, X) Y(X, sin, u35) Y(X, cos, u35) Y(X, tan, u35)
#define OTHER_FUNCTIONS(Y, X)                                                                        \
  Y(X, asin, u35) Y(X, acos, u35) Y(X, atan2, u35) Y(X, tanh, u35) Y(X, log, u35) Y(X, log2, u35)   \
  Y(X, exp, u10) Y(X, pow, u10)
#define SLEEF_FUNCTIONS(X) PERIODIC_FUNCTIONS(SLEEF_DETERMINISTIC, X) OTHER_FUNCTIONS(SLEEF_WIDTHS, X)
#define C_LIBRARY(X, name, accuracy) X(name##f) {#name, double_overload(name)},
// clang-format on
#define DECLARE(function) extern "C" void function();
SLEEF_FUNCTIONS(DECLARE)

namespace qd::runtime {
namespace {

template <class Function>
void* address(Function* function) {
  return reinterpret_cast<void*>(function);
}

void* double_overload(double (*function)(double)) { return address(function); }
void* double_overload(double (*function)(double, double)) { return address(function); }

#define ENTRY(function) {#function, address(function)},
// Not a local static: a child that is forked while another thread fills that would wait for it for ever.
const std::unordered_map<std::string_view, void*> kImports{
    {abi::kParallelFor, address(parallel_for)},
    {abi::kReport, address(CpuLaunch::report)},
    {abi::kExpectLongRun, address(CpuLaunch::before_long_loop)},
    // LLVM calls the first three where x86 has no instruction.
    ENTRY(memcpy) ENTRY(memset) C_LIBRARY(ENTRY, fmod, ) PERIODIC_FUNCTIONS(C_LIBRARY, ENTRY)
        OTHER_FUNCTIONS(C_LIBRARY, ENTRY) SLEEF_FUNCTIONS(ENTRY)};

void* import_address(const std::string& name) {
  const auto found = kImports.find(name);
  if (found == kImports.end()) throw RuntimeError("compiled code needs the unknown function " + name);
  return found->second;
}

[[noreturn]] void cannot_map() {
  throw RuntimeError("cannot map compiled code: " + std::generic_category().message(errno));
}

}  // namespace

LoadedImage::LoadedImage(const Image& image, std::string_view name) {
  const size_t length = image.bytes.size();
  if (length == 0) return;
  void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) cannot_map();
  auto* start = static_cast<std::byte*>(block);
  code_ = {start, [length, keeps_addresses = name_for_perf({start, length}, name)](std::byte* mapped) {
             keeps_addresses ? madvise(mapped, length, MADV_DONTNEED) : munmap(mapped, length);
           }};
  std::memcpy(block, image.bytes.data(), length);
  for (const Image::Import& import : image.imports) {
    const auto function = reinterpret_cast<uint64_t>(import_address(import.name));
    std::memcpy(code_.get() + import.offset, &function, sizeof(function));
  }
  if (mprotect(block, length, PROT_READ | PROT_EXEC) != 0) cannot_map();
}

}  // namespace qd::runtime

#include "quadrants/runtime/cpu/memory.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "quadrants/runtime/errors.h"

namespace qd::runtime {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kPage = 4096;
constexpr size_t kMappedBytes = size_t{1} << 20;
// The C library maps anything larger afresh.
constexpr size_t kReusedBytes = size_t{31} << 20;

[[noreturn]] void out_of_memory(size_t bytes) { throw RuntimeError(fmt::format("cannot allocate {} bytes", bytes)); }

}  // namespace

Buffer allocate_temporary(size_t bytes) {
  if (bytes >= kReusedBytes) return allocate_zeroed(bytes);
  void* block = std::aligned_alloc(kCacheLine, (bytes / kCacheLine + 1) * kCacheLine);
  if (!block) out_of_memory(bytes);
  return {static_cast<std::byte*>(block), [](std::byte* freed) { std::free(freed); }};
}

Buffer allocate_zeroed(size_t bytes) {
  if (bytes < kMappedBytes) {
    Buffer block = allocate_temporary(bytes);
    std::memset(block.get(), 0, bytes);
    return block;
  }
  // Arrays that start at the same offset in a page would compete for the same cache sets.
  static std::atomic<size_t> allocations = 0;
  const size_t stagger = allocations++ * 9 * kCacheLine % kPage;
  const size_t length = bytes + stagger;
  void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) out_of_memory(bytes);
  madvise(block, length, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(block) + stagger, [block, length](std::byte*) { munmap(block, length); }};
}

}  // namespace qd::runtime

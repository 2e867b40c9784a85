#include "quadrants/runtime/gpu/memory_pool.h"

#include <fmt/format.h>

namespace qd::runtime {
namespace {

// Other libraries in the process cannot take back what is kept here.
constexpr size_t kMaxKeptBytes = size_t{512} << 20;

// Wastes at most an eighth, and at most 2 MiB.
size_t size_class(size_t bytes) {
  const size_t step = std::clamp<size_t>(std::bit_floor(bytes) / 8, 256, size_t{2} << 20);
  return (std::max<size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

MemoryPool::Block MemoryPool::reuse(size_t size) {
  const std::scoped_lock lock(mutex_);
  const auto found = kept_.extract(size);
  if (!found) return nullptr;
  kept_bytes_ -= size;
  return std::move(found.mapped());
}

MemoryPool::Block MemoryPool::allocate(size_t bytes) {
  void* address = nullptr;
  with_room([&] { context_->driver.call(&Driver::allocate, &address, size_class(bytes)); },
            [&] { return fmt::format("cannot allocate {} bytes", bytes); });
  return context_->own(address, &Driver::free);
}

Buffer MemoryPool::take(size_t bytes) {
  const size_t size = size_class(bytes);
  Block block = reuse(size);
  if (!block) block = allocate(bytes);
  auto* address = static_cast<std::byte*>(block.get());
  return {address, [pool = shared_from_this(), block = std::move(block), size](std::byte*) mutable {
            pool->keep(std::move(block), size);
          }};
}

void MemoryPool::keep(Block block, size_t size) {
  const std::scoped_lock lock(mutex_);
  if (closed_ || kept_bytes_ + size > kMaxKeptBytes) return;
  kept_.emplace(size, std::move(block));
  kept_bytes_ += size;
}

void MemoryPool::free_kept() {
  const std::scoped_lock lock(mutex_);
  kept_.clear();
  kept_bytes_ = 0;
}

void MemoryPool::close() {
  closed_ = true;
  free_kept();
}

}  // namespace qd::runtime

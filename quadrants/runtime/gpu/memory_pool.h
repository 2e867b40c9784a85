#pragma once

#include <map>

#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/context.h"

namespace qd::runtime {

// Keeps freed device memory for reuse, because the driver takes far longer to allocate and free than to launch.
//
// Each stream has its own, or is ordered with the pool's, so a block can be handed out again while work that uses it is
// still queued.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  explicit MemoryPool(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  // The context must be current. Throws a RuntimeError if there is no room.
  Buffer take(size_t bytes);
  // Makes a driver call that needs device memory, and again without what is kept if there is none. If that fails too,
  // it throws a RuntimeError that starts with what `failure` returns.
  template <class Call, class Failure>
  void with_room(Call&& call, Failure&& failure) {
    for (int attempt = 0; attempt < 2; ++attempt) {
      try {
        return call();
      } catch (const DriverError& error) {
        if (error.status() != kOutOfMemory) throw;
      }
      free_kept();
    }
    throw RuntimeError(failure() + ": " + context_->device.name + " is out of memory");
  }
  // Frees what is kept, and keeps nothing from now on.
  void close();

 private:
  using Block = std::shared_ptr<void>;

  Block reuse(size_t size);
  Block allocate(size_t bytes);
  void keep(Block block, size_t size);
  void free_kept();

  std::shared_ptr<Context> context_;
  std::mutex mutex_;
  std::multimap<size_t, Block> kept_;
  size_t kept_bytes_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace qd::runtime

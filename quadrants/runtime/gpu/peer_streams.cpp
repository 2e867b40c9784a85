#include "quadrants/runtime/gpu/peer_streams.h"

#include <fmt/format.h>

namespace qd::runtime {
namespace {

bool is_default(void* stream) { return reinterpret_cast<uintptr_t>(stream) <= kLegacyStream; }

}  // namespace

bool PeerStreams::add(const Peer& peer) {
  for (std::atomic<const Peer*>& slot : *peers_) {
    const Peer* known = slot.load(std::memory_order_acquire);
    if (!known && slot.compare_exchange_strong(known, &peer)) return true;
    if (known == &peer) return false;
  }
  throw RuntimeError(fmt::format("a GPU can follow the streams of at most {} libraries", peers_->size()));
}

std::vector<void*> PeerStreams::current() const {
  std::vector<void*> streams;
  for (const std::atomic<const Peer*>& slot : *peers_) {
    const Peer* peer = slot.load(std::memory_order_acquire);
    if (!peer) break;
    void* stream = peer->current_stream({context_->device.target.vendor, context_->device.index});
    if (!is_default(stream)) streams.push_back(stream);
  }
  return streams;
}

void PeerStreams::order(void* earlier, void* later) {
  if (is_default(earlier) && is_default(later)) return;
  const Driver& driver = context_->driver;
  if (!event_) event_ = context_->make_event();
  // A wait is for what the event holds when it is queued, so one event serves all.
  driver.call(&Driver::record_event, event_.get(), earlier);
  driver.call(&Driver::wait_for_event, later, event_.get(), 0);
}

}  // namespace qd::runtime

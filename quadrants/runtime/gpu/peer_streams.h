#pragma once

#include <array>
#include <vector>

#include "quadrants/runtime/device.h"
#include "quadrants/runtime/gpu/context.h"

namespace qd::runtime {

// Orders one of our streams with those of other libraries. Theirs are non-blocking, so the driver does not.
class PeerStreams {
 public:
  // It follows the same peers as `parent`, if there is one.
  PeerStreams(std::shared_ptr<Context> context, const PeerStreams* parent)
      : context_(std::move(context)), peers_(parent ? parent->peers_ : std::make_shared<Peers>()) {}

  // These two are thread-safe. The first returns whether the peer is new.
  bool add(const Peer& peer);
  // Those that are current on this thread, apart from the default one. No lock may be held: a peer may take its own.
  std::vector<void*> current() const;

  // Makes the next work on `later` wait for all that is on `earlier`. The context must be current, and calls must not
  // overlap.
  void order(void* earlier, void* later);

 private:
  using Peers = std::array<std::atomic<const Peer*>, 16>;

  std::shared_ptr<Context> context_;
  std::shared_ptr<Peers> peers_;
  std::shared_ptr<void> event_;
};

}  // namespace qd::runtime

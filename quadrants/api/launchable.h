#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "quadrants/api/runtime.h"
#include "quadrants/api/storage.h"

namespace qd {

// What is launched: code for one signature, with a variant for each combination of array layouts that it has met.
// Where a variant comes from is up to the subclass, so this needs no compiler. All public methods are thread-safe.
class Launchable {
 public:
  Launchable(std::shared_ptr<Runtime> runtime, Signature signature);
  virtual ~Launchable() = default;

  const Signature& signature() const { return signature_; }
  Runtime& runtime() const { return *runtime_; }

  // The caller has put the scalars in `slots`. `arrays` are in the order in which they were declared.
  void launch(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
              runtime::Host& host);
  // For arrays of which some are on a GPU other than the device. `homes` has that GPU for those, and null for the rest.
  void launch_fetched(std::span<runtime::Device* const> homes, std::span<uint64_t> slots,
                      std::span<const ArrayView> arrays, std::span<uint64_t> results, runtime::Host& host);

  // Puts arrays that are all on the device in `slots`, and returns the code for them, or null if there is none yet. The
  // caller may launch that, any number of times.
  const runtime::Executable* prepare(std::span<uint64_t> slots, std::span<const ArrayView> arrays) const;

  // What a launch on the CPU, or on a GPU, would see of these arrays.
  std::vector<Layout> layouts_of(std::span<const ArrayView> arrays, bool on_gpu) const;

 protected:
  struct Variant {
    std::vector<Layout> layouts;
    std::shared_ptr<const runtime::Executable> executable;
    const Variant* older;
  };

  // The host's stream, or else the device.
  runtime::Device& device_for(const runtime::Host& host) const {
    return host.stream ? *host.stream : runtime_->device();
  }
  // Takes no lock.
  const Variant* find(std::span<const Layout> layouts) const;
  // One thread at a time may call it.
  const Variant& remember(std::span<const Layout> layouts, std::shared_ptr<const runtime::Executable> executable);
  // For layouts that `find` did not know a moment ago.
  virtual const Variant& add_variant(std::span<const Layout> layouts, runtime::Host& host) = 0;

 private:
  const Variant* bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<Layout> layouts) const;
  const runtime::Executable& bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays, runtime::Host& host);
  void launch_staged(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                     runtime::Host& host);

  std::shared_ptr<Runtime> runtime_;
  Signature signature_;
  runtime::ArrayBinder arrays_;
  std::vector<std::unique_ptr<Variant>> variants_;
  std::atomic<const Variant*> newest_ = nullptr;
};

}  // namespace qd

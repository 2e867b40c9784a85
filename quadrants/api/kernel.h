#pragma once

#include <mutex>

#include "quadrants/api/background.h"
#include "quadrants/api/launchable.h"

namespace qd {

// A traced kernel. It is compiled, when first needed, for each combination of array layouts that it is launched with.
// All methods are thread-safe.
class Kernel : public Launchable {
 public:
  Kernel(std::shared_ptr<Runtime> runtime, ir::Function traced, bool fast_math);

  // Compiles for arrays like these, on any target, and runs nothing.
  Artifact compile_for(const std::string& target, std::span<const ArrayView> arrays, Listing* listing,
                       runtime::Host* host = nullptr) const;
  // Compiles afresh for arrays like these, and runs nothing.
  Explanation explain(std::span<const ArrayView> arrays, runtime::Host& host) const;

  const ir::Function& traced() const { return traced_; }
  // Of the variant that was added last.
  bool came_from_cache() const { return came_from_cache_; }

 protected:
  const Variant& add_variant(std::span<const Layout> layouts, runtime::Host& host) override;

 private:
  struct Pending {
    std::vector<Layout> layouts;
    Compilation compilation;
  };

  Compilation start_compiling(CompileOptions options, std::span<const Layout> layouts, bool with_listing) const;
  Artifact artifact_of(const Compiled& compiled, std::span<const Layout> layouts) const;
  Compilation join_or_start(std::span<const Layout> layouts);
  void publish(std::span<const Layout> layouts, std::unique_ptr<runtime::Executable>& executable);

  ir::Function traced_;
  CompileOptions options_;
  std::atomic<bool> came_from_cache_ = false;
  std::mutex mutex_;              // for `pending_` and `remember`; held briefly, and only under a ForkDelay
  std::vector<Pending> pending_;  // so that other threads, and a call after Ctrl-C, do not compile again
};

}  // namespace qd

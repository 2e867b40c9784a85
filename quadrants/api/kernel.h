#pragma once

#include <mutex>

#include "quadrants/api/background.h"
#include "quadrants/api/runtime.h"
#include "quadrants/api/storage.h"

namespace qd {

// A traced kernel. It is compiled, when first needed, for each combination of array layouts that it is launched with.
// All methods are thread-safe.
class Kernel {
 public:
  Kernel(std::shared_ptr<Runtime> runtime, ir::Function traced, bool fast_math);

  const Signature& signature() const { return signature_; }
  Runtime& runtime() const { return *runtime_; }

  // The caller has put the scalars in `slots`. `arrays` are in the order in which they were declared.
  void launch(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
              runtime::Host& host);
  // For arrays of which some are on a GPU other than the device. `homes` has that GPU for those, and null for the rest.
  void launch_fetched(std::span<runtime::Device* const> homes, std::span<uint64_t> slots,
                      std::span<const ArrayView> arrays, std::span<uint64_t> results, runtime::Host& host);

  // Compiles for arrays like these, on any target, and runs nothing.
  Artifact compile_for(const std::string& target, std::span<const ArrayView> arrays, Listing* listing,
                       runtime::Host* host = nullptr) const;

 private:
  struct Variant {
    std::vector<Layout> layouts;
    std::unique_ptr<runtime::Executable> executable;
    const Variant* older;
  };

  struct Pending {
    std::vector<Layout> layouts;
    Compilation compilation;
  };

  const Variant* find(std::span<const Layout> layouts) const;
  Compilation start_compiling(const std::string& target, std::span<const Layout> layouts, bool with_listing) const;
  Artifact artifact_of(const Compiled& compiled, std::span<const Layout> layouts) const;
  Compilation join_or_start(std::span<const Layout> layouts);
  void publish(std::span<const Layout> layouts, std::unique_ptr<runtime::Executable>& executable);
  const Variant& add_variant(std::span<const Layout> layouts, runtime::Host& host);
  const runtime::Executable& bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays, runtime::Host& host);
  void launch_staged(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                     runtime::Host& host);

  std::shared_ptr<Runtime> runtime_;
  ir::Function traced_;
  CompileOptions options_;
  Signature signature_;
  runtime::ArrayBinder arrays_;
  std::mutex mutex_;              // for the two vectors; held briefly, and only under a ForkDelay
  std::vector<Pending> pending_;  // so that other threads, and a call after Ctrl-C, do not compile again
  std::vector<std::unique_ptr<Variant>> variants_;
  std::atomic<const Variant*> newest_ = nullptr;  // a list that launches read without the lock
};

}  // namespace qd

#pragma once

#include <mutex>

#include "quadrants/api/runtime.h"
#include "quadrants/api/storage.h"

namespace qd {

// A traced kernel. It is compiled, when first needed, for each combination of array layouts that it is launched with.
// All methods are thread-safe.
class Kernel {
 public:
  Kernel(std::shared_ptr<Runtime> runtime, ir::Function traced, bool fast_math);

  const Signature& signature() const { return signature_; }

  // The caller has put the scalars in `slots`. `arrays` are in the order in which they were declared.
  void launch(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
              runtime::Host& host);

  // Compiles for arrays like these, on any target, and runs nothing.
  Artifact compile_for(const std::string& target, std::span<const ArrayView> arrays, Listing* listing) const;

 private:
  struct Variant {
    std::vector<Layout> layouts;
    std::unique_ptr<runtime::Executable> executable;
    const Variant* older;
  };

  const Variant* find(std::span<const Layout> layouts) const;
  Artifact compile(ir::Function& function, const std::string& target, std::span<const Layout> layouts,
                   Listing* listing) const;
  const Variant& add_variant(std::span<const Layout> layouts, runtime::Host& host);
  const runtime::Executable& bind(std::span<uint64_t> slots, std::span<const ArrayView> arrays, runtime::Host& host);
  void launch_staged(std::span<uint64_t> slots, std::span<const ArrayView> arrays, std::span<uint64_t> results,
                     runtime::Host& host);

  std::shared_ptr<Runtime> runtime_;
  ir::Function traced_;
  bool fast_math_;
  Signature signature_;
  runtime::ArrayBinder arrays_;
  std::mutex compiling_;
  std::vector<std::unique_ptr<Variant>> variants_;
  std::atomic<const Variant*> newest_ = nullptr;  // a list that launches read without the lock
};

}  // namespace qd

#include "quadrants/api/fused.h"

#include <alloca.h>

#include <utility>

#include "quadrants/runtime/gemm.h"
#include "quadrants/runtime/profile.h"

namespace qd {
namespace {

// An epilogue never prints, and leaves Ctrl-C to the product. On a worker thread it has no caller to tell anything.
class TileHost final : public runtime::Host {
 public:
  explicit TileHost(runtime::Host* caller) : caller_(caller) {}

 private:
  void print(std::string_view /*text*/) override {}
  void before_waiting() override {
    if (caller_) caller_->before_waiting();
  }

  runtime::Host* caller_;
};

}  // namespace

class Fused::Run {
 public:
  Run(std::span<const uint64_t> values, std::span<const Memory> buffers) : values_(values), buffers_(buffers) {}

  // `words` has room for the extents and the strides.
  ArrayView resolve(const graph::View& view, int64_t* words) const {
    const size_t rank = view.extents.size();
    for (size_t axis = 0; axis < rank; ++axis) {
      words[axis] = static_cast<int64_t>(values_[view.extents[axis]]);
      words[rank + axis] = static_cast<int64_t>(values_[view.strides[axis]]);
    }
    const Memory& memory = buffers_[view.buffer];
    return {.data = memory.data + static_cast<int64_t>(values_[view.offset]),
            .extents = words,
            .strides = words + rank,
            .on_host = memory.on_host,
            .any_row_length = true};
  }

  // An epilogue also takes a tile and its origin.
  void launch(Kernel& kernel, const graph::KernelCall& call, runtime::Host& host, const ArrayView* tile = nullptr,
              std::span<const int64_t> origin = {}) const {
    const Signature& signature = kernel.signature();
    const std::span slots(static_cast<uint64_t*>(alloca(signature.slots * sizeof(uint64_t))), signature.slots);
    const std::span arrays(static_cast<ArrayView*>(alloca(signature.arrays.size() * sizeof(ArrayView))),
                           signature.arrays.size());
    // Each extent and stride has a slot, so this is enough.
    auto* words = static_cast<int64_t*>(alloca(signature.slots * sizeof(int64_t)));
    std::ranges::copy(origin, slots.begin() + abi::kFirstArgumentSlot);
    for (const auto& [slot, type, value] : call.scalars) slots[slot] = Number{type, values_[value]}.word();
    auto next = arrays.begin();
    if (tile) (*next++ = *tile).any_row_length = true;
    for (const graph::View& view : call.arrays)
      *next++ = resolve(view, std::exchange(words, words + 2 * view.extents.size()));
    kernel.launch(slots, arrays, {}, host);
  }

  bool multiply(const graph::Product& product, Kernel& epilogue, runtime::Host& host) const {
    Runtime& runtime = epilogue.runtime();
    std::array<int64_t, 2 * graph::kMaxRank> left;
    std::array<int64_t, 2 * graph::kMaxRank> right;
    const size_t rank = product.left.extents.size();
    const auto finish = [&](const ArrayView& sums, const int64_t* origin, bool is_on_caller) {
      const runtime::profile::Unrecorded part_of_the_product;
      TileHost tile_host(is_on_caller ? &host : nullptr);
      launch(epilogue, product.epilogue, tile_host, &sums, {origin, rank});
    };
    return runtime.device().multiply({{resolve(product.left, left.data()), product.left.type},
                                      {resolve(product.right, right.data()), product.right.type},
                                      rank,
                                      product.type,
                                      std::cref(finish),
                                      cpu_level_named(runtime.compile_options().target)},
                                     host);
  }

 private:
  std::span<const uint64_t> values_;
  std::span<const Memory> buffers_;
};

Fused::Fused(std::shared_ptr<Runtime> runtime, const graph::Graph& graph, const graph::Nodes& outputs, std::string name,
             bool fast_math)
    : runtime_(std::move(runtime)),
      program_(graph::lower(graph, outputs, {std::move(name), fast_math, !runtime_->device().is_host})) {
  const auto kernel_of = [&](graph::KernelCall& call) {
    return std::make_unique<Kernel>(runtime_, std::move(call.function), fast_math);
  };
  for (graph::Step& step : program_.steps)
    kernels_.push_back(
        {step.kernel ? kernel_of(*step.kernel) : nullptr, step.product ? kernel_of(step.product->epilogue) : nullptr});
}

void Fused::run(std::span<const uint64_t> values, std::span<Memory> buffers, runtime::Host& host) const {
  const size_t given = program_.arguments + program_.outputs.size();
  std::vector<runtime::Buffer> temporaries(buffers.size() - given);
  const Run run(values, buffers);
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const graph::Step& step = program_.steps[i];
    if (const size_t buffer = step.result.buffer; buffer >= given) {
      temporaries[buffer - given] =
          runtime_->device().allocate(std::max<size_t>(values[step.bytes], 1), runtime::Contents::Unspecified);
      buffers[buffer] = {temporaries[buffer - given].get(), false};
    }
    if (values[step.bytes] != 0 && !(step.product && run.multiply(*step.product, *kernels_[i].epilogue, host)))
      run.launch(*kernels_[i].whole, *step.kernel, host);
    for (const uint32_t buffer : step.expired) temporaries[buffer - given].reset();
  }
}

}  // namespace qd

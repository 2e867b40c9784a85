#include "quadrants/core/frontend/block.h"
#include "quadrants/core/frontend/memory.h"
#include "quadrants/core/graph/elements.h"

namespace qd::graph {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

// Calls its argument for each sum that the thread has, with its indices among those sums and its indices
// in the product.
using EachSum = std::function<void(const std::function<void(const Values& slot, const Values& indices)>&)>;

// Scales finished sums, and writes the stage's root from them.
void finish_sums(const StageSource& source, KernelWriter& w, Elements& elements, ir::ArrayId sums,
                 const EachSum& each) {
  ir::Builder& b = w.b;
  const NodeId id = *source.stage.product;
  const Node& product = source.graph[id];
  Value scale = b.constant(Type::F64, 1);
  if (product.kind == Kind::ScaledGemm) {
    // In loops of its own, the fallback does not slow the usual ones.
    const Value applies_last = elements.at(product.inputs[3], {});
    scale = b.select(applies_last, elements.at(product.inputs[2], {}), scale);
    w.when(b.unary(Op::Not, applies_last), [&] {
      each([&](const Values& slot, const Values& indices) {
        b.store(sums, slot, elements.at(product.inputs[4], indices));
      });
    });
  }
  each([&](const Values& slot, const Values& indices) {
    elements.provide(id, indices,
                     b.cast(b.binary(Op::Mul, b.cast(b.load(sums, slot), Type::F64), scale), product.type));
    elements.write_root(
        across_unit_axes(source.graph, indices, product.shape, source.graph.long_extents(product.shape), ir::kNoValue));
  });
}

// A block computes kTile x kTile sums. A thread has kSums x kSums of them, kSide apart, so that neighbours read and
// write neighbouring elements.
constexpr int64_t kSide = 16;
constexpr int64_t kSums = 4;
constexpr int64_t kTile = kSide * kSums;
constexpr int64_t kThreads = kSide * kSide;
constexpr int64_t kDepth = 16;

class TiledProduct {
 public:
  explicit TiledProduct(const StageSource& source)
      : source_(source),
        host_(source.graph.host),
        product_(source.graph[*source.stage.product]),
        rank_(product_.rank()),
        w_(source.graph, source.options.name),
        b_(w_.b),
        elements_(source, w_) {}

  KernelCall write() {
    Shape grid = product_.shape;
    for (const size_t axis : {rank_ - 2, rank_ - 1}) grid[axis] = host_.divide_up(grid[axis], host_.integer(kTile));
    grid.push_back(host_.integer(kThreads));
    w_.parallel_loops(w_.indices(grid), [&](const Values& loops) {
      frontend::set_block_dim(w_.c, kThreads);
      thread_ = loops.back();
      origin_.assign(loops.begin(), loops.end() - 1);
      for (const size_t axis : {rank_ - 2, rank_ - 1})
        origin_[axis] = b_.binary_constant(Op::Mul, origin_[axis], kTile);
      finish(sum_tiles());
    });
    return w_.finish();
  }

 private:
  // Of this thread's `n`th row, for side 0, or column, within the tile.
  Value line(size_t side, Value n) {
    const Value first = b_.binary_constant(side == 0 ? Op::FloorDiv : Op::Mod, thread_, kSide);
    return b_.binary(Op::Add, first, b_.binary_constant(Op::Mul, n, kSide));
  }

  // Widens one operand's part of a step into `tile[depth, line]`, with zeros past its edges.
  void fetch(size_t side, ir::ArrayId tile, Value first_depth) {
    const View& view = *source_.views.of(product_.inputs[side]);
    const size_t line_axis = rank_ - 2 + side;
    const size_t depth_axis = rank_ - 1 - side;
    const Value depth_is_fastest =
        w_.passed(host_.apply_constant(Op::Eq, view.strides[depth_axis], size_of(view.type)));
    for (int64_t turn = 0; turn < kTile * kDepth / kThreads; ++turn) {
      const Value item = b_.binary_constant(Op::Add, thread_, turn * kThreads);
      const Value depth = b_.select(depth_is_fastest, b_.binary_constant(Op::Mod, item, kDepth),
                                    b_.binary_constant(Op::FloorDiv, item, kTile));
      const Value offset = b_.select(depth_is_fastest, b_.binary_constant(Op::FloorDiv, item, kDepth),
                                     b_.binary_constant(Op::Mod, item, kTile));
      Values at = origin_;
      at[line_axis] = b_.binary(Op::Add, origin_[line_axis], offset);
      at[depth_axis] = b_.binary(Op::Add, first_depth, depth);
      const Value inside = b_.binary(Op::And, b_.in_range(at[line_axis], w_.index(view.extents[line_axis])),
                                     b_.in_range(at[depth_axis], w_.index(view.extents[depth_axis])));
      const Value element =
          w_.choose(inside, [&] { return b_.cast(w_.load(view, at), product_.type); }, b_.constant(product_.type, 0));
      b_.store(tile, std::array{depth, offset}, element);
    }
  }

  Values add_products(const std::array<ir::ArrayId, 2>& tiles, Value depth, Values sums) {
    std::array<Values, 2> factors;
    for (size_t side = 0; side < 2; ++side) {
      for (int64_t n = 0; n < kSums; ++n)
        factors[side].push_back(b_.load(tiles[side], std::array{depth, line(side, w_.index_constant(n))}));
    }
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = b_.binary(Op::Add, sums[i], b_.binary(Op::Mul, factors[0][i / kSums], factors[1][i % kSums]));
    return sums;
  }

  Values sum_tiles() {
    // The odd row length spreads a column over the banks.
    const auto declare = [&] { return frontend::declare_shared(w_.c, "tile", product_.type, {kDepth, kTile + 1}, {}); };
    const std::array tiles{declare(), declare()};
    const Value zero = w_.index_constant(0);
    const Value steps =
        w_.index(host_.divide_up(source_.graph[product_.inputs[0]].shape.back(), host_.integer(kDepth)));
    return w_.repeat(
        zero, steps, Values(kSums * kSums, b_.constant(product_.type, 0)), [&](Value step, const Values& sums) {
          for (size_t side = 0; side < 2; ++side) fetch(side, tiles[side], b_.binary_constant(Op::Mul, step, kDepth));
          w_.barrier();
          Values next = w_.repeat(zero, w_.index_constant(kDepth), sums, [&](Value depth, const Values& so_far) {
            return add_products(tiles, depth, so_far);
          });
          w_.barrier();
          return next;
        });
  }

  void finish(const Values& totals) {
    const ir::ArrayId sums =
        b_.declare(ir::Array::packed("sums", product_.type, ir::Space::Local, std::array{kSums * kSums}), b_.depth());
    for (size_t i = 0; i < totals.size(); ++i) b_.store(sums, std::array{w_.index_constant(i)}, totals[i]);
    finish_sums(source_, w_, elements_, sums, [&](const auto& visit) {
      w_.serial_loops({w_.index_constant(kSums * kSums)}, [&](const Values& slot) {
        Values at = origin_;
        Value inside = b_.boolean(true);
        for (size_t side = 0; side < 2; ++side) {
          Value& index = at[rank_ - 2 + side];
          index = b_.binary(Op::Add, index,
                            line(side, b_.binary_constant(side == 0 ? Op::FloorDiv : Op::Mod, slot[0], kSums)));
          inside = b_.binary(Op::And, inside, b_.in_range(index, w_.index(product_.shape[rank_ - 2 + side])));
        }
        w_.when(inside, [&] { visit(slot, at); });
      });
    });
  }

  const StageSource& source_;
  HostValues& host_;
  const Node& product_;
  size_t rank_;
  KernelWriter w_;
  ir::Builder& b_;
  Elements elements_;
  Value thread_ = ir::kNoValue;
  Values origin_;  // the indices of the block's first sum
};

}  // namespace

KernelCall epilogue_kernel(const StageSource& source) {
  const Node& product = source.graph[*source.stage.product];
  KernelWriter w(source.graph, source.options.name);
  Elements elements(source, w);
  const frontend::Tensor origin = frontend::add_parameter(w.c, Type::I32, {std::ssize(product.shape)}).value;
  const ir::ArrayId tile = frontend::add_array_parameter(
      w.c, {.name = "sums", .type = product.type, .axes = std::vector<ir::Axis>(product.rank())});
  Values extents;
  for (size_t axis = 0; axis < product.rank(); ++axis) extents.push_back(w.b.extent(tile, axis));
  const auto visit_sum = [&](const auto& visit, const Values& slot) {
    Values indices = slot;
    for (size_t axis = 0; axis < slot.size(); ++axis)
      indices[axis] = w.b.binary(Op::Add, slot[axis], origin.at(axis).value);
    visit(slot, indices);
  };
  if (source.options.for_gpu) {
    w.parallel_loops(extents, [&](const Values& slot) {
      finish_sums(source, w, elements, tile, [&](const auto& visit) { visit_sum(visit, slot); });
    });
  } else {
    finish_sums(source, w, elements, tile, [&](const auto& visit) {
      w.serial_loops(extents, [&](const Values& slot) { visit_sum(visit, slot); });
    });
  }
  return w.finish();
}

KernelCall tiled_product_kernel(const StageSource& source) { return TiledProduct(source).write(); }

}  // namespace qd::graph

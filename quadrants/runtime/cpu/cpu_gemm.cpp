// Threads take whole tiles of the result, and each packs its own operands. That repeats a little packing, but no thread
// waits for another, and a tile is finished while it is still in the cache.
#include "quadrants/runtime/cpu/cpu_gemm.h"

#include <algorithm>
#include <numeric>

#include "quadrants/runtime/cpu/gemm_kernels.h"
#include "quadrants/runtime/errors.h"

namespace qd::runtime {
namespace {

constexpr int64_t kMaxTileRows = 1056;
constexpr int64_t kMaxTileRowBytes = 2048;
// Of the left operand, packed at once. They stay in the second-level cache while the panels pass through the first.
constexpr int64_t kPackedLeftBytes = 512 * 192;
// With so few rows, reading the right operand is the work, and its packed part should stay near.
constexpr int64_t kFewRows = 24;
constexpr int64_t kBatchedSums = 1 << 14;
constexpr int64_t kFinishedSums = 1 << 12;
// In multiplications.
constexpr double kParallelWork = 2e5;
constexpr double kInterruptibleWork = 1e7;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t round_up(int64_t a, int64_t multiple) { return divide_up(a, multiple) * multiple; }

// One axis of the result, in tiles.
struct Cut {
  // The tiles are nearly equal, and a multiple of `granule`.
  void into(int64_t pieces) {
    length = round_up(divide_up(extent, pieces), granule);
    count = divide_up(extent, length);
  }

  int64_t extent;
  int64_t granule = 1;
  int64_t length = 1;
  int64_t count = extent;
};

class CpuGemm {
 public:
  CpuGemm(const Gemm& gemm, ThreadPool& pool)
      : gemm_(gemm),
        pool_(pool),
        kernels_(gemm_kernels(*gemm.level, gemm.type)),
        left_(gemm.matrix(gemm.left)),
        right_(gemm.matrix(gemm.right)),
        item_(size_of(gemm.type)) {
    for (size_t axis = 0; axis + 2 < gemm.rank; ++axis) cuts_[axis] = {gemm.left.view.extents[axis]};
    rows() = {left_.rows, kernels_.rows};
    columns() = {right_.columns, kernels_.columns};
  }

  void run(Host& host) {
    double sums = 1;
    for (const Cut& cut : std::span(cuts_.data(), gemm_.rank)) sums *= static_cast<double>(cut.extent);
    if (sums == 0) return;
    // Reading an element of the right operand costs as much as several multiplications.
    const double work = sums * static_cast<double>(left_.columns + 1) * (1 + 8 / static_cast<double>(left_.rows));
    const int threads = work < kParallelWork ? 1 : pool_.size();
    choose_tiles(threads);
    if (work >= kInterruptibleWork) host.watch(&stop_);
    if (work >= kParallelWork) host.before_waiting();
    const std::shared_ptr<void> unwatch(nullptr, [&](void*) {
      if (work >= kInterruptibleWork) host.watch(nullptr);
    });
    pool_.for_each(static_cast<int>(std::min<int64_t>(threads, tiles())), tiles(), [this](int worker, int64_t tile) {
      compute_tile(tile, worker == 0);
      return stop_ == 0;
    });
    if (stop_ != 0) throw Interrupted();
  }

 private:
  Cut& rows() { return cuts_[gemm_.rank - 2]; }
  Cut& columns() { return cuts_[gemm_.rank - 1]; }
  int64_t batches_in_tile() const { return gemm_.rank > 2 ? cuts_[gemm_.rank - 3].length : 1; }

  int64_t tiles() const {
    return std::accumulate(cuts_.begin(), cuts_.begin() + gemm_.rank, int64_t{1},
                           [](int64_t total, const Cut& cut) { return total * cut.count; });
  }

  void choose_tiles(int threads) {
    int64_t row_bytes = kMaxTileRowBytes;
    if (left_.rows <= kFewRows) {
      const bool is_row_major = right_.column_stride == size_of(right_.type);
      depth_ = is_row_major ? 32 : kGemmDepth;
      row_bytes = is_row_major ? 4096 : 512;
    }
    rows().into(divide_up(left_.rows, kMaxTileRows));
    columns().into(divide_up(right_.columns * item_, row_bytes));
    if (gemm_.rank > 2 && rows().count == 1) {
      Cut& batches = cuts_[gemm_.rank - 3];
      const int64_t together = std::max<int64_t>(kBatchedSums / (left_.rows * columns().length), 1);
      batches.into(std::max<int64_t>(divide_up(batches.extent, together), std::min<int64_t>(threads, batches.extent)));
    }
    // A few tiles keep all threads busy only if they are a multiple of their number.
    for (int tries = 0; tiles() < 4 * threads && tiles() % threads != 0 && tries < 2 * threads; ++tries) {
      Cut& longer = rows().length > columns().length ? rows() : columns();
      longer.into(longer.count + 1);
    }
  }

  // One product's part of a tile, for one stretch of the contracted axis.
  void add_products(const Matrix& left, const std::byte* packed_right, int64_t width, std::byte* packed_left,
                    std::byte* sums, int64_t stride, bool is_first) const {
    const int64_t at_once = packed_left_rows();
    for (int64_t row = 0; row < left.rows; row += at_once) {
      const int64_t count = std::min(at_once, left.rows - row);
      kernels_.pack_left(left.part(row, 0, count, left.columns), packed_left);
      kernels_.multiply(packed_left, packed_right, count, width, left.columns, sums + row * stride, stride, is_first);
    }
  }

  int64_t packed_left_rows() const { return kPackedLeftBytes / (kGemmDepth * item_); }

  void compute_tile(int64_t tile, bool is_on_caller) {
    const size_t rank = gemm_.rank;
    std::array<int64_t, kMaxAxes> origin{};
    std::array<int64_t, kMaxAxes> extents{};
    Matrix left = left_;
    Matrix right = right_;
    for (size_t axis = rank; axis-- > 0; tile /= cuts_[axis].count) {
      origin[axis] = tile % cuts_[axis].count * cuts_[axis].length;
      extents[axis] = std::min(cuts_[axis].length, cuts_[axis].extent - origin[axis]);
      if (axis != rank - 1) left.data += origin[axis] * gemm_.left.view.strides[axis];
      if (axis != rank - 2) right.data += origin[axis] * gemm_.right.view.strides[axis];
    }
    const int64_t height = extents[rank - 2];
    const int64_t width = extents[rank - 1];
    // The excess keeps the rows in different cache sets.
    const int64_t stride = columns().length * item_ + (columns().length * item_ % 512 == 0 ? 64 : 0);
    std::array<int64_t, kMaxAxes> strides{};
    strides.fill(height * stride);
    strides[rank - 2] = stride;
    strides[rank - 1] = item_;

    const int64_t left_bytes = packed_left_rows() * kGemmLeftStride * item_;
    const int64_t right_bytes = round_up(columns().length * depth_ * item_, 64);
    ThreadPool::Scratch scratch = pool_.take_scratch(left_bytes + right_bytes + batches_in_tile() * height * stride);
    std::byte* packed_left = scratch.buffer.get();
    std::byte* packed_right = packed_left + left_bytes;
    std::byte* sums = packed_right + right_bytes;

    const int64_t batches = rank > 2 ? extents[rank - 3] : 1;
    const int64_t left_step = rank > 2 ? gemm_.left.view.strides[rank - 3] : 0;
    const int64_t right_step = rank > 2 ? gemm_.right.view.strides[rank - 3] : 0;
    // With no terms, one round still sets the sums to zero.
    for (int64_t k = 0; k < std::max<int64_t>(left.columns, 1) && stop_ == 0; k += depth_) {
      Matrix a = left.part(0, k, height, std::min(depth_, left.columns - k));
      Matrix b = right.part(k, 0, a.columns, width);
      for (int64_t batch = 0; batch < batches; ++batch, a.data += left_step, b.data += right_step) {
        if (batch == 0 || right_step != 0) kernels_.pack_right(b, packed_right);
        add_products(a, packed_right, width, packed_left, sums + batch * height * stride, stride, k == 0);
      }
    }
    // An epilogue may be slow, so a stop request is seen between slabs of rows.
    const int64_t slab = divide_up(kFinishedSums, batches * width);
    for (int64_t row = 0; row < height && stop_ == 0; row += slab, origin[rank - 2] += slab) {
      extents[rank - 2] = std::min(slab, height - row);
      gemm_.finish({sums + row * stride, extents.data(), strides.data()}, origin.data(), is_on_caller);
    }
    pool_.return_scratch(std::move(scratch));
  }

  static constexpr size_t kMaxAxes = 12;

  const Gemm& gemm_;
  ThreadPool& pool_;
  const GemmKernels& kernels_;
  Matrix left_;
  Matrix right_;
  int64_t item_;
  int64_t depth_ = kGemmDepth;
  std::array<Cut, kMaxAxes> cuts_{};
  std::atomic<uint32_t> stop_ = 0;
};

}  // namespace

void multiply_on_cpu(const Gemm& gemm, ThreadPool& pool, Host& host) { CpuGemm(gemm, pool).run(host); }

}  // namespace qd::runtime

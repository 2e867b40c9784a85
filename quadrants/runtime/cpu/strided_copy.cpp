#include "quadrants/runtime/cpu/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <system_error>
#include <thread>

namespace qd::runtime {
namespace {

// Less would not repay starting a thread.
constexpr int64_t kBytesPerThread = int64_t{4} << 20;
// The side of a square of items that stays in the cache while it is transposed.
constexpr int64_t kTile = 64;
constexpr int64_t kShortRow = 16;
constexpr int64_t kPatternBytes = 16384;

// An item's size is `kItem` if that is set, so that copying it is a move or two, and otherwise `item`.
template <int64_t kItem>
void copy_row(std::byte* to, const std::byte* from, CopyAxis row, int64_t item) {
  const int64_t size = kItem != 0 ? kItem : item;
  const bool repeats = row.from == 0 && row.to == size;
  const int64_t singly = repeats ? std::min(row.extent, kPatternBytes / size + 1) : row.extent;
  for (int64_t i = 0; i < singly; ++i) std::memcpy(to + i * row.to, from + i * row.from, size);
  for (int64_t i = singly; i < row.extent; i += singly) {
    std::memcpy(to + i * size, to, std::min(singly, row.extent - i) * size);
  }
}

template <int64_t kItem>
void copy_block(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes, int64_t item) {
  CopyAxis outer = axes[0];
  if (axes.size() > 2) {
    for (int64_t i = 0; i < outer.extent; ++i)
      copy_block<kItem>(to + i * outer.to, from + i * outer.from, axes.subspan(1), item);
    return;
  }
  CopyAxis inner = axes[1];
  const bool is_short = inner.extent < kShortRow && outer.extent > inner.extent;
  const bool transposes = outer.from != 0 && std::abs(outer.from) < std::abs(inner.from);
  if (is_short) std::swap(outer, inner);
  const int64_t width = is_short || transposes ? kTile : inner.extent;
  for (int64_t top = 0; top < outer.extent; top += kTile) {
    for (int64_t left = 0; left < inner.extent; left += width) {
      const CopyAxis row{std::min(width, inner.extent - left), inner.to, inner.from};
      for (int64_t i = top; i < std::min(top + kTile, outer.extent); ++i)
        copy_row<kItem>(to + i * outer.to + left * inner.to, from + i * outer.from + left * inner.from, row, item);
    }
  }
}

// Orders the axes as the target's memory is, and joins neighbours that are one run on both sides.
std::vector<CopyAxis> merged(std::vector<CopyAxis> axes) {
  std::ranges::sort(axes, std::greater(), [](const CopyAxis& axis) { return std::abs(axis.to); });
  std::vector<CopyAxis> result;
  for (CopyAxis axis : axes) {
    if (axis.extent == 1) continue;
    if (!result.empty() && result.back().to == axis.to * axis.extent && result.back().from == axis.from * axis.extent) {
      axis.extent *= result.back().extent;
      result.pop_back();
    }
    result.push_back(axis);
  }
  return result;
}

void copy_alone(std::byte* to, const std::byte* from, std::vector<CopyAxis> axes, int64_t item) {
  if (!axes.empty() && axes.back().to == item && axes.back().from == item) {
    item *= axes.back().extent;
    axes.pop_back();
  }
  while (axes.size() < 2) axes.insert(axes.begin(), {1, 0, 0});
  // The last two axes are then the fastest of the source and of the target.
  const auto fastest = std::ranges::min_element(
      axes, {}, [](const CopyAxis& axis) { return axis.from == 0 ? INT64_MAX : std::abs(axis.from); });
  if (fastest < axes.end() - 2) std::rotate(fastest, fastest + 1, axes.end() - 1);
  const auto copy = item == 1    ? copy_block<1>
                    : item == 2  ? copy_block<2>
                    : item == 4  ? copy_block<4>
                    : item == 8  ? copy_block<8>
                    : item == 12 ? copy_block<12>
                    : item == 16 ? copy_block<16>
                                 : copy_block<0>;
  copy(to, from, axes, item);
}

}  // namespace

void strided_copy(std::byte* to, const std::byte* from, std::vector<CopyAxis> axes, int64_t item, int threads) {
  int64_t bytes = item;
  for (const CopyAxis& axis : axes) bytes *= axis.extent;
  if (bytes == 0) return;
  axes = merged(std::move(axes));
  const int64_t parts = std::min<int64_t>(threads, bytes / kBytesPerThread);
  const auto split = std::ranges::find_if(axes, [&](const CopyAxis& axis) { return axis.extent >= 4 * parts; });
  if (parts < 2 || split == axes.end()) {
    copy_alone(to, from, std::move(axes), item);
    return;
  }
  const auto copy_part = [&](int64_t part) {
    const int64_t begin = split->extent * part / parts;
    std::vector<CopyAxis> own = axes;
    own[split - axes.begin()].extent = split->extent * (part + 1) / parts - begin;
    copy_alone(to + begin * split->to, from + begin * split->from, std::move(own), item);
  };
  std::vector<std::jthread> helpers;
  for (int64_t part = 1; part < parts; ++part) {
    try {
      helpers.emplace_back(copy_part, part);
    } catch (const std::system_error&) {
      copy_part(part);
    }
  }
  copy_part(0);
}

}  // namespace qd::runtime

#include "quadrants/runtime/cpu/strided_copy.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <system_error>
#include <thread>

namespace qd::runtime {
namespace {

// Less would not repay starting a thread.
constexpr int64_t kBytesPerThread = int64_t{4} << 20;
// A target of this size will not be found in the cache afterwards anyway.
constexpr int64_t kStreamedBytes = int64_t{64} << 20;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kPage = 4096;
constexpr int64_t kPatternBytes = 4 * kPage;
// The side of a square of items that stays in the cache while it is transposed.
constexpr int64_t kTile = 64;
constexpr int64_t kShortRow = 16;

// Writes around the cache, so that the target is not read first. The C library does so only beyond the size of the
// cache, which one thread's part may not reach.
void stream(std::byte* to, const std::byte* from, int64_t bytes) {
  int64_t done = std::min(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kCacheLine));
  std::memcpy(to, from, done);
  for (; done + kCacheLine <= bytes; done += kCacheLine) {
    for (int64_t at = done; at < done + kCacheLine; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
  }
  std::memcpy(to + done, from + done, bytes - done);
}

// An item's size is `kItem` if that is set, so that copying it is a move or two, and otherwise `item`.
template <int64_t kItem>
struct Copier {
  int64_t item;
  bool streams;

  int64_t size() const { return kItem != 0 ? kItem : item; }

  void run(std::byte* to, const std::byte* from, int64_t bytes) const {
    if (streams && bytes >= kPage) return stream(to, from, bytes);
    std::memcpy(to, from, bytes);
  }

  void items(std::byte* to, const std::byte* from, CopyAxis row) const {
    for (int64_t i = 0; i < row.extent; ++i) {
      if constexpr (kItem != 0) std::memcpy(to + i * row.to, from + i * row.from, kItem);
      if constexpr (kItem == 0) run(to + i * row.to, from + i * row.from, item);
    }
  }

  void row(std::byte* to, const std::byte* from, CopyAxis axis) const {
    if (axis.from != 0 || axis.to != size() || size() >= kPage) return items(to, from, axis);
    // A fill repeats its own beginning, in pieces that all start alike in a cache line.
    const int64_t pattern = std::min(axis.extent, (kPatternBytes / size() / kCacheLine + 1) * kCacheLine);
    items(to, from, {pattern, axis.to, 0});
    for (int64_t i = pattern; i < axis.extent; i += pattern)
      run(to + i * size(), to, std::min(pattern, axis.extent - i) * size());
  }

  // Rows that lie a power of two apart evict each other, so each is touched once, on its way through a buffer.
  void transposed_tile(std::byte* to, const std::byte* from, CopyAxis outer, CopyAxis inner) const {
    std::array<std::byte, kTile * kTile * kItem> buffer;
    for (int64_t i = 0; i < inner.extent; ++i) {
      std::byte* line = buffer.data() + i * kTile * kItem;
      if (outer.from == kItem) std::memcpy(line, from + i * inner.from, outer.extent * kItem);
      if (outer.from != kItem) items(line, from + i * inner.from, {outer.extent, kItem, outer.from});
    }
    for (int64_t i = 0; i < outer.extent; ++i)
      items(to + i * outer.to, buffer.data() + i * kItem, {inner.extent, inner.to, kTile * kItem});
  }

  void plane(std::byte* to, const std::byte* from, CopyAxis outer, CopyAxis inner) const {
    const bool is_short = inner.extent < kShortRow && outer.extent > inner.extent;
    const bool transposes = outer.from != 0 && std::abs(outer.from) < std::abs(inner.from);
    const bool buffers = kItem != 0 && transposes && std::min(outer.extent, inner.extent) >= kShortRow;
    if (is_short) std::swap(outer, inner);
    const int64_t width = is_short || transposes ? kTile : inner.extent;
    for (int64_t top = 0; top < outer.extent; top += kTile) {
      for (int64_t left = 0; left < inner.extent; left += width) {
        std::byte* target = to + top * outer.to + left * inner.to;
        const std::byte* source = from + top * outer.from + left * inner.from;
        const CopyAxis down{std::min(kTile, outer.extent - top), outer.to, outer.from};
        const CopyAxis across{std::min(width, inner.extent - left), inner.to, inner.from};
        if (buffers) transposed_tile(target, source, down, across);
        for (int64_t i = 0; !buffers && i < down.extent; ++i) row(target + i * down.to, source + i * down.from, across);
      }
    }
  }

  void block(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes) const {
    if (axes.size() == 2) return plane(to, from, axes[0], axes[1]);
    for (int64_t i = 0; i < axes[0].extent; ++i) block(to + i * axes[0].to, from + i * axes[0].from, axes.subspan(1));
  }
};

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

void copy_alone(std::byte* to, const std::byte* from, std::vector<CopyAxis> axes, int64_t item, bool streams) {
  if (!axes.empty() && axes.back().to == item && axes.back().from == item) {
    item *= axes.back().extent;
    axes.pop_back();
  }
  while (axes.size() < 2) axes.insert(axes.begin(), {1, 0, 0});
  // The last two axes are then the fastest of the source and of the target.
  const auto fastest = std::ranges::min_element(
      axes, {}, [](const CopyAxis& axis) { return axis.from == 0 ? INT64_MAX : std::abs(axis.from); });
  if (fastest->from != 0 && fastest < axes.end() - 2) std::rotate(fastest, fastest + 1, axes.end() - 1);
  const auto copy_as = [&]<int64_t... kItems>(std::integer_sequence<int64_t, kItems...>) {
    return (((kItems == item || kItems == 0) && (Copier<kItems>{item, streams}.block(to, from, axes), true)) || ...);
  };
  copy_as(std::integer_sequence<int64_t, 1, 2, 4, 8, 12, 16, 0>());
  _mm_sfence();
}

}  // namespace

void strided_copy(std::byte* to, const std::byte* from, std::vector<CopyAxis> axes, int64_t item, int threads) {
  int64_t bytes = item;
  for (const CopyAxis& axis : axes) bytes *= axis.extent;
  if (bytes == 0) return;
  axes = merged(std::move(axes));
  const bool streams = bytes >= kStreamedBytes;
  const int64_t parts = std::min<int64_t>(threads, bytes / kBytesPerThread);
  const auto split = std::ranges::find_if(axes, [&](const CopyAxis& axis) { return axis.extent >= 4 * parts; });
  if (parts < 2 || split == axes.end()) {
    copy_alone(to, from, std::move(axes), item, streams);
    return;
  }
  const auto copy_part = [&](int64_t part) {
    const int64_t begin = split->extent * part / parts;
    std::vector<CopyAxis> own = axes;
    own[split - axes.begin()].extent = split->extent * (part + 1) / parts - begin;
    copy_alone(to + begin * split->to, from + begin * split->from, std::move(own), item, streams);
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

#include "quadrants/runtime/fetching.h"

#include <algorithm>

#include "quadrants/runtime/cpu/memory.h"

namespace qd::runtime {
namespace {

constexpr uintptr_t kAlignment = 16;

std::recursive_mutex round_trips;

}  // namespace

Fetching::Fetching(const Signature& signature, std::span<const ArrayView> views, std::span<Device* const> homes)
    : turn_(round_trips),
      arrays_(signature.arrays),
      originals_(views),
      homes_(homes),
      fetched_(views.begin(), views.end()) {
  for (size_t i = 0; i < views.size(); ++i) {
    const bool is_empty = std::count(views[i].extents, views[i].extents + arrays_[i].rank, 0) != 0;
    if (homes[i] && arrays_[i].accessed && !is_empty) copied_.push_back(i);
  }
  const auto span = [&](size_t i) { return span_of(arrays_[i], views[i]); };
  std::ranges::sort(copied_, {}, [&](size_t i) { return std::pair(homes[i], span(i).begin); });
  for (auto first = copied_.begin(), last = first; first != copied_.end(); first = last) {
    MemorySpan whole = span(*first);
    for (; last != copied_.end() && homes[*last] == homes[*first] && span(*last).begin < whole.end; ++last)
      whole.end = std::max(whole.end, span(*last).end);
    std::byte* start = buffers_.emplace_back(allocate_zeroed(whole.size() + kAlignment)).get();
    start += reinterpret_cast<uintptr_t>(whole.begin) % kAlignment;
    homes[*first]->copy(start, whole.begin, whole.size(), Direction::ToHost);
    for (const size_t i : std::span(first, last)) {
      fetched_[i].data = start + (views[i].data - whole.begin);
      fetched_[i].on_host = true;
    }
  }
}

void Fetching::copy_back() const {
  for (const size_t i : copied_) {
    if (!arrays_[i].written) continue;
    const MemorySpan span = span_of(arrays_[i], fetched_[i]);
    homes_[i]->copy(originals_[i].data - (fetched_[i].data - span.begin), span.begin, span.size(), Direction::ToDevice);
  }
}

}  // namespace qd::runtime

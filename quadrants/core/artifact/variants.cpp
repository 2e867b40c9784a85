#include "quadrants/core/artifact/variants.h"

#include <algorithm>
#include <array>

namespace qd::aot {
namespace {

using Array = Signature::Array;

std::array<int, 6> doubts_of(std::span<const Layout> layouts) {
  std::array<int, 6> doubts{};
  for (size_t i = 0; i < layouts.size(); ++i) {
    const Layout& layout = layouts[i];
    const std::array own{layout.shifted, layout.alias_of != i,  !layout.unit_stride,
                         !layout.small,  layout.short_row == 0, !layout.aligned};
    for (size_t k = 0; k < own.size(); ++k) doubts[k] += own[k];
  }
  return doubts;
}

// Puts each accessed array in the class of the first that it `may_overlap`, which is an equivalence, unless nothing in
// that class is written.
Layouts merged(Layouts layouts, std::span<const Array> arrays, bool shifted, const auto& may_overlap) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    size_t first = i;
    bool written = false;
    bool all_fields = true;
    for (size_t other = 0; other < arrays.size() && arrays[i].accessed; ++other) {
      if (!arrays[other].accessed || !may_overlap(i, other)) continue;
      first = std::min(first, other);
      written |= arrays[other].written;
      all_fields &= arrays[other].is_field;
    }
    if (!written || all_fields) continue;
    layouts[i].alias_of = first;
    layouts[i].shifted = shifted;
  }
  return layouts;
}

}  // namespace

bool covers(std::span<const Layout> assumed, std::span<const Layout> seen) {
  return std::ranges::equal(assumed, seen, [&](const Layout& code, const Layout& array) {
    return code.alias_of == assumed[array.alias_of].alias_of && code.shifted >= array.shifted &&
           code.unit_stride <= array.unit_stride && code.small <= array.small && code.aligned <= array.aligned &&
           (code.short_row == 0 || code.short_row == array.short_row);
  });
}

bool assumes_more(std::span<const Layout> a, std::span<const Layout> b) { return doubts_of(a) < doubts_of(b); }

std::vector<Layouts> layouts_to_export(const Signature& signature, const std::vector<bool>& is_total,
                                       std::span<const Layouts> examples) {
  const std::vector<Array>& arrays = signature.arrays;
  Layouts packed;
  Layouts strided;
  for (const Array& array : arrays) {
    const auto own = static_cast<uint16_t>(packed.size());
    packed.push_back({.alias_of = own, .small = !array.fixed || examples.front()[own].small});
    strided.push_back(array.fixed ? packed.back() : Layout{.alias_of = own, .unit_stride = false, .small = false});
  }
  const auto is_plain = [&](size_t i) { return !arrays[i].is_field && !is_total[i]; };
  const auto are_plain = [&](size_t a, size_t b) { return is_plain(a) && is_plain(b); };
  const auto are_alike = [&](size_t a, size_t b) {
    return are_plain(a, b) && arrays[a].type == arrays[b].type && arrays[a].rank == arrays[b].rank;
  };

  std::vector<Layouts> wanted(examples.begin(), examples.end());
  wanted.insert(wanted.end(),
                {packed, strided, merged(strided, arrays, false, are_alike), merged(strided, arrays, true, are_plain),
                 merged(strided, arrays, true, [](size_t, size_t) { return true; })});
  std::vector<Layouts> distinct;
  for (Layouts& layouts : wanted) {
    if (std::ranges::count(distinct, layouts) == 0) distinct.push_back(std::move(layouts));
  }
  return distinct;
}

}  // namespace qd::aot

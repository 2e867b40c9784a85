// Which variants a module carries, since it cannot compile one when it meets new layouts, and which one then runs.
#pragma once

#include <span>
#include <vector>

#include "quadrants/core/artifact/signature.h"

namespace qd::aot {

using Layouts = std::vector<Layout>;

// Whether code that assumes `assumed` is right for arrays that are as `seen`.
bool covers(std::span<const Layout> assumed, std::span<const Layout> seen);
// Of two that cover a launch, the one that assumes more is faster.
bool assumes_more(std::span<const Layout> a, std::span<const Layout> b);

// Those of the examples, of which there is at least one, and then others up to one that covers every launch. Arrays
// that `is_total` marks are summed into, and stay apart from the rest for as long as possible, to keep sums accurate.
std::vector<Layouts> layouts_to_export(const Signature& signature, const std::vector<bool>& is_total,
                                       std::span<const Layouts> examples);

}  // namespace qd::aot

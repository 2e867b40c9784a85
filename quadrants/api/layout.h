// What a launch finds out about its arrays, and code may therefore assume. Nothing is assumed without having been seen.
#pragma once

#include "quadrants/api/storage.h"
#include "quadrants/core/ir/function.h"

namespace qd {

struct Layout {
  uint16_t alias_of = 0;    // the first parameter of its alias class
  uint8_t short_row = 0;    // the last extent, for packed rows of a few scalars, such as positions of shape (n, 3)
  bool unit_stride = true;  // along the last axis, and inside an element
  bool small = true;        // under 2 GiB
  bool shifted = false;     // it overlaps itself or another array other than element for element

  friend bool operator==(const Layout&, const Layout&) = default;
};

class ArrayParameters {
 public:
  explicit ArrayParameters(const ir::Function& function);

  size_t size() const { return parameters_.size(); }
  // Writes each array to its argument slots and describes it. Throws an ArgumentError for one that cannot be passed.
  void bind(std::span<const ArrayView> views, std::span<uint64_t> slots, std::span<Layout> layouts) const;
  void specialise(ir::Function& function, std::span<const Layout> layouts) const;

 private:
  struct Parameter {
    ir::ArrayId id;
    ir::Array array;
    bool fixed;
    bool accessed = false;
    bool written = false;
  };
  struct Span {
    const std::byte* begin;
    const std::byte* end;
  };

  static Span bind_one(const Parameter& parameter, const ArrayView& view, std::span<uint64_t> slots, Layout& layout);
  void join(size_t a, size_t b, std::span<const ArrayView> views, std::span<Layout> layouts) const;

  std::vector<Parameter> parameters_;
  std::vector<std::pair<uint16_t, uint16_t>> conflicts_;  // the pairs whose overlap would matter
};

}  // namespace qd

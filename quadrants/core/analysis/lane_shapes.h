#pragma once

#include "quadrants/core/analysis/interior.h"

namespace qd::ir {

// How a value differs between the consecutive iterations that share a vector: along a Parallel's last axis, or of a
// For.
struct LaneShape {
  enum class Kind : uint8_t {
    Unknown,       // undefined, so it may take any shape
    Linear,        // lane 0's value plus `stride` for each lane, wrapping; uniform if the stride is 0
    MostlyLinear,  // varying, but likely to count up by one, as a clamped or wrapped index does
    Varying,
  };

  Kind kind = Kind::Linear;
  int64_t stride = 0;

  bool is_varying() const { return kind >= Kind::MostlyLinear; }
  bool is_uniform() const { return !is_varying() && stride == 0; }
  // Whether an index of this shape leaves gaps between the lanes, so that each does best to move a row of its own.
  bool is_spread() const { return kind == Kind::Varying || std::abs(stride) > 1; }
  friend bool operator==(const LaneShape&, const LaneShape&) = default;
};

class LaneShapes {
 public:
  // With one lane, every value is uniform.
  LaneShapes() = default;
  LaneShapes(const Function& function, Value loop, Interior interior = {});

  LaneShape operator[](Value value) const {
    // Values from before the loop wrap around to large offsets.
    return value - first_ < shapes_.size() ? shapes_[value - first_] : LaneShape{};
  }
  // Whether lanes may take different arms of an If, or leave a loop at different times.
  bool diverges(const Function& function, Value control) const;
  // Whether an access has varying indices, and would be contiguous if the lanes agreed on them, as `x[parent, env]` is.
  bool may_agree(const Function& function, Value access) const;

  // What the shapes assume.
  const Interior& interior() const { return interior_; }
  Value lane_index() const { return first_; }

 private:
  friend class ShapeInference;

  Interior interior_;
  Value first_ = 0;
  std::vector<LaneShape> shapes_;
};

}  // namespace qd::ir

// Where the results of decompositions go: the analysis behind twins.h.
#pragma once

#include "quadrants/core/autodiff/autodiff.h"

namespace qd::ad {

struct Flow {
  bool has_twin = false;
  bool has_values = false;
  bool is_odd = false;      // its degree in the vectors
  bool is_foreign = false;  // it depends on a load that may be one of the values, and has no twin
  uint32_t columns = 0;     // a bit for each vector that it depends on

  friend bool operator==(const Flow&, const Flow&) = default;
};

class TwinFlow {
 public:
  TwinFlow(const ir::Function& function, const Options& options);

  const Flow& operator[](ir::Value value) const { return flows_[value]; }
  // Of a temporary array.
  const Flow& of_array(ir::ArrayId array) const { return arrays_[array]; }
  const std::set<Companion>& companions() const { return companions_; }

  bool is_mark(ir::Value value) const;
  bool is_variable(ir::Value access) const;
  // What a write to a parameter leaves there, if its twin follows it.
  std::optional<Factor> factor_of(ir::Value write) const;
  // For a load, what an earlier store has very likely left there, or kNoValue.
  ir::Value reloaded(ir::Value load) const { return reloads_.contains(load) ? reloads_.at(load) : ir::kNoValue; }
  // For a product of one vector's entry and a foreign value, the entry, or kNoValue.
  ir::Value foreign_scaling(ir::Value value) const;

 private:
  using Stores = std::map<ir::ArrayId, std::map<ir::Values, ir::Value>>;

  void find_reloads(const ir::Region& region, Stores stores);
  void for_each_link(ir::Value control, auto&& visit) const;
  void include(Flow& to, const Flow& from);
  Flow of_load(ir::Value load) const;
  void spread(ir::Value value);
  void spread_all();
  void find_foreign_loads();

  const ir::Function& f_;
  const Options& options_;
  std::vector<Flow> flows_;
  std::vector<Flow> arrays_;
  std::set<Companion> companions_;
  std::map<ir::Value, ir::Value> reloads_;
  std::set<ir::Value> foreign_loads_;
  bool grew_ = false;
};

}  // namespace qd::ad

#include "quadrants/core/passes/passes.h"

namespace qd::ir {
namespace {

class ExitRelaxation {
 public:
  explicit ExitRelaxation(Function& function) : f_(function), uses_(function.count_uses()) {}

  void relax_loop(Value loop) {
    const Region& body = f_.region(loop);
    const Values& results = f_.control(loop).results;
    for (size_t i = 0; i < results.size(); ++i) {
      if (uses_[results[i]] == 0) relax(body.yields[i + 1], body);
    }
  }

 private:
  struct Taken {
    Value branch;
    size_t arm;
  };

  // The value of a condition on the path assumed so far, if that decides it.
  std::optional<bool> decided(Value condition, int budget = 12) const {
    if (const auto constant = f_.integer(condition)) return *constant != 0;
    if (budget == 0) return std::nullopt;
    const Op op = f_[condition].op;
    for (const auto& [branch, arm] : path_) {
      const Value tested = f_.operand(branch, 0);
      if (tested == condition) return arm == 0;
      if (f_[tested].op == Op::Not && f_.operand(tested, 0) == condition) return arm != 0;
      if (op == Op::Result && f_.owner(condition) == branch) {
        return decided(f_.region(branch, arm).yields[f_.position(condition)], budget - 1);
      }
    }
    if (op != Op::Not && op != Op::And && op != Op::Or) return std::nullopt;
    const auto first = decided(f_.operand(condition, 0), budget - 1);
    if (op == Op::Not) return first ? std::optional(!*first) : std::nullopt;
    const auto second = decided(f_.operand(condition, 1), budget - 1);
    const bool dominant = op == Op::Or;
    if (first == dominant || second == dominant) return dominant;
    return first && second ? std::optional(!dominant) : std::nullopt;
  }

  // `value` goes nowhere but into the next round of the loop with this body.
  void relax(Value value, const Region& body) {
    if (f_[value].op != Op::Result || uses_[value] != 1 || f_[f_.owner(value)].op != Op::If) return;
    const Value branch = f_.owner(value);
    for (size_t arm = 0; arm < 2; ++arm) {
      Value& yield = f_.controls[f_[branch].imm].regions[arm].yields[f_.position(value)];
      path_.push_back({branch, arm});
      if (decided(body.yields[0]) == false) {
        f_.nodes.push_back({.op = Op::Undef, .type = f_.type_of(value)});
        yield = f_.nodes.size() - 1;
      } else {
        relax(yield, body);
      }
      path_.pop_back();
    }
  }

  Function& f_;
  std::vector<uint32_t> uses_;
  std::vector<Taken> path_;
};

}  // namespace

void relax_exit_values(Function& function) {
  ExitRelaxation relaxation(function);
  function.walk(function.body, [&](Value value) {
    if (is_loop(function[value].op)) relaxation.relax_loop(value);
  });
}

}  // namespace qd::ir

#include <algorithm>
#include <map>

#include "quadrants/core/analysis/affine.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/passes/passes.h"
#include "quadrants/core/passes/rewriter.h"

namespace qd::ir {
namespace {

// Bounds the work for each access.
constexpr size_t kMaxKnown = 48;

class LoadForwarding : public Rewriter {
 public:
  explicit LoadForwarding(Function& function) : Rewriter(function), uses_(function.count_uses()) {}

 private:
  struct Known {
    ArrayId array;
    Values indices;
    Value value;
    uint32_t region;  // it holds only inside this
  };

  void remember(Value access, Values indices, Value value) {
    std::vector<Known>& known = known_[old.array_of(access).alias_class];
    if (known.size() == kMaxKnown) known.erase(known.begin());
    known.push_back({static_cast<ArrayId>(old[access].imm), std::move(indices), value, b.current_region()});
  }

  void rewrite_load(Value load) {
    Values indices = mapped(old.indices(load));
    for (const Known& known : known_[old.array_of(load).alias_class]) {
      if (known.array == old[load].imm && known.indices == indices && b.is_open(known.region)) {
        map(load, known.value);
        return;
      }
    }
    copy(load);
    remember(load, std::move(indices), mapped(load));
  }

  void rewrite_write(Value write) {
    const Array& array = old.array_of(write);
    Values indices = mapped(old.indices(write));
    std::erase_if(known_[array.alias_class], [&](const Known& known) {
      return array.shifted_alias || !are_distinct(b.function(), known.indices, indices);
    });
    copy(write);
    if (old[write].op == Op::Store) remember(write, std::move(indices), mapped(old.stored_value(write)));
  }

  void forget_what_changes_in(const Region& body) {
    old.walk(body, [&](Value value) {
      if (synchronises(old, value, uses_)) known_.clear();
      if (is_write(old[value].op)) known_.erase(old.array_of(value).alias_class);
    });
  }

  void rewrite(Value value) override {
    const Op op = old[value].op;
    if (synchronises(old, value, uses_)) known_.clear();
    if (is_loop(op) || op == Op::Parallel) forget_what_changes_in(old.region(value));
    if (op == Op::Load) {
      rewrite_load(value);
    } else if (is_write(op)) {
      rewrite_write(value);
    } else {
      copy(value);
    }
  }

  std::vector<uint32_t> uses_;
  std::map<ArrayId, std::vector<Known>> known_;  // by alias class
};

}  // namespace

void forward_loads(Function& function) { LoadForwarding(function).run(); }

}  // namespace qd::ir

// What makes a builder compute at once, for `qd.python`. The front end builds each operation as usual, so the types,
// the checks and their messages are those of compiled code, and the nodes are then interpreted.
#pragma once

#include <deque>

#include "quadrants/api/runtime.h"
#include "quadrants/core/frontend/memory.h"
#include "quadrants/core/ir/interpreter.h"
#include "quadrants/python/bindings.h"

namespace qd::python {

struct EvaluatedArray;

// The state of a tensor or a place that has left the IR, and whose values are now positions in `numbers`, from 1.
struct Evaluated {
  struct Known {
    Number number;
    bool is_constant;  // while compiling, it would be
  };

  std::vector<Known> numbers;
  std::shared_ptr<EvaluatedArray> array;
};

class Evaluator : ir::Interpreter {
 public:
  // `runtime` gives the key of the random numbers. It may be null if none is drawn.
  Evaluator(frontend::Context& c, std::shared_ptr<Runtime> runtime);

  // Runs what has been built, unless a region is still open.
  void catch_up();
  // Drops the IR so far if there is much of it, and returns whether it did.
  bool tidy();

  // These need a builder with no open region.
  std::shared_ptr<const Evaluated> take_out(frontend::Tensor& tensor);
  std::shared_ptr<const Evaluated> take_out(frontend::Place& place);
  // The results last until the next tidy().
  const frontend::Tensor& bring_in(const frontend::Tensor& tensor, const Evaluated& state);
  const frontend::Place& bring_in(const frontend::Place& place, const Evaluated& state);

  // Makes `tensor`, which has its shape, the value of a Python number or sequence. No compiler would know it.
  static std::shared_ptr<const Evaluated> input(frontend::Tensor& tensor, Type type, py::handle value);
  py::list numbers_of(const frontend::Tensor& tensor);
  // Gives an array parameter the memory of an array of its type. `library` is the ArrayLibrary, or None for NumPy.
  void bind(ir::ArrayId array, py::handle memory, py::handle library);
  // The numbers of an iteration of the kernel's parallel loop `loop`, from 1, or with 0 those of its serial code.
  void choose_random_stream(uint64_t loop, uint64_t row, uint32_t column);

 private:
  struct Stream {
    uint64_t loop = 0;
    uint64_t row = 0;
    uint32_t column = 0;
    std::optional<std::pair<Number, Number>> counter_and_salt;
  };

  std::byte* start_of(const ir::Function& function, ir::ArrayId array, bool for_writing) override;
  void report(SiteKind kind, const std::string& text) override;
  uint32_t random_bits() override;

  const std::shared_ptr<EvaluatedArray>& array_at(const ir::Function& function, ir::ArrayId id);
  void take_out(ir::Value& value, Evaluated& state) const;
  void bring_in(ir::Value& value, const Evaluated& state);

  frontend::Context& c_;
  std::shared_ptr<Runtime> runtime_;
  std::vector<std::shared_ptr<EvaluatedArray>> arrays_;  // by id; null for a local one that is still untouched
  std::deque<frontend::Tensor> tensors_;
  std::deque<frontend::Place> places_;
  size_t evaluated_nodes_ = 0;
  uint64_t inputs_ = 0;
  std::optional<uint64_t> random_key_;
  Stream serial_stream_;
  Stream loop_stream_;
};

}  // namespace qd::python

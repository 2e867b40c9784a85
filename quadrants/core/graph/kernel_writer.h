#pragma once

#include <functional>

#include "quadrants/core/frontend/context.h"
#include "quadrants/core/graph/program.h"

namespace qd::graph {

// Builds one kernel, and notes which views and host values each launch must pass to it.
class KernelWriter {
 public:
  using Body = std::function<void(const ir::Values& indices)>;
  // Takes the counter and the carried values, and gives the next ones.
  using Round = std::function<ir::Values(ir::Value, const ir::Values&)>;

  KernelWriter(Graph& graph, std::string name);

  ir::Value passed(HostValue value);
  ir::Value index(HostValue value) { return passed(graph_.host.cast(value, Type::I32)); }
  ir::Value index_constant(int64_t value) { return b.constant(Type::I32, value); }
  ir::Values indices(const Shape& values);

  ir::Value load(const View& view, const ir::Values& at);
  void store(const View& view, const ir::Values& at, ir::Value value);

  ir::Values repeat(ir::Value begin, ir::Value end, const ir::Values& initial, const Round& round);
  // Loops from zero to each of `ends`, the last fastest. With none, `body` just runs.
  void serial_loops(const ir::Values& ends, const Body& body, ir::Values outer = {});
  void parallel_loops(const ir::Values& ends, const Body& body);
  void when(ir::Value condition, const std::function<void()>& body);
  // `body` runs only if `condition` holds.
  ir::Value choose(ir::Value condition, const std::function<ir::Value()>& body, ir::Value otherwise);
  void barrier() { b.emit(ir::Op::Barrier, Type::Void, {}); }

  KernelCall finish();

  frontend::Context c;
  ir::Builder& b = c.b;

 private:
  std::pair<ir::ArrayId, ir::Values> element(const View& view, const ir::Values& at);

  Graph& graph_;
  KernelCall call_;
  std::map<HostValue, ir::Value> scalars_;
  std::map<View, ir::ArrayId> arrays_;
};

}  // namespace qd::graph

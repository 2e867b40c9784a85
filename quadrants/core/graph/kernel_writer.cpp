#include "quadrants/core/graph/kernel_writer.h"

#include "quadrants/core/frontend/memory.h"

namespace qd::graph {

using ir::Op;
using ir::Value;
using ir::Values;

KernelWriter::KernelWriter(Graph& graph, std::string name) : c(std::move(name), {}), graph_(graph) {
  b.function().locations = graph.locations;
}

Value KernelWriter::passed(HostValue value) {
  if (const auto number = graph_.host.fixed(value)) return b.constant(*number);
  value = graph_.host.canonical(value);
  const auto [entry, is_new] = scalars_.try_emplace(value);
  if (is_new) {
    const frontend::ScalarParameter parameter = frontend::add_parameter(c, graph_.host.type_of(value), {});
    call_.scalars.push_back({parameter.slot, parameter.value.type(), value});
    entry->second = parameter.value.at(0).value;
  }
  return entry->second;
}

Values KernelWriter::indices(const Shape& values) {
  Values result;
  for (const HostValue value : values) result.push_back(index(value));
  return result;
}

// The kernel does not see the axes that lead nowhere, so it knows such an element to be the same along them.
std::pair<ir::ArrayId, Values> KernelWriter::element(const View& view, const Values& at) {
  const HostValues& host = graph_.host;
  View seen{view.buffer, view.type, view.offset};
  Values indices;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (graph_.is_unit(view.extents[axis]) || host.is_fixed(view.strides[axis], 0)) continue;
    seen.extents.push_back(host.canonical(view.extents[axis]));
    seen.strides.push_back(host.canonical(view.strides[axis]));
    indices.push_back(at[axis]);
  }
  const auto [entry, is_new] = arrays_.try_emplace(seen);
  if (is_new) {
    entry->second = frontend::add_array_parameter(
        c, {.name = "array", .type = view.type, .axes = std::vector<ir::Axis>(indices.size())});
    call_.arrays.push_back(std::move(seen));
  }
  return {entry->second, std::move(indices)};
}

Value KernelWriter::load(const View& view, const Values& at) {
  const auto [array, indices] = element(view, at);
  return b.load(array, indices);
}

void KernelWriter::store(const View& view, const Values& at, Value value) {
  const auto [array, indices] = element(view, at);
  b.store(array, indices, value);
}

Values KernelWriter::repeat(Value begin, Value end, const Values& initial, const Round& round) {
  std::vector types{Type::I32};
  Values operands{begin, end};
  for (const Value value : initial) {
    types.push_back(b.type_of(value));
    operands.push_back(value);
  }
  const Values params = b.open_region(types);
  Values yields = round(params[0], {params.begin() + 1, params.end()});
  yields.insert(yields.begin(), b.boolean(true));
  return b.make_control(Op::For, operands, b.close_region(std::move(yields)));
}

void KernelWriter::serial_loops(const Values& ends, const Body& body, Values outer) {
  if (outer.size() == ends.size()) return body(outer);
  repeat(index_constant(0), ends[outer.size()], {}, [&](Value counter, const Values&) {
    outer.push_back(counter);
    serial_loops(ends, body, outer);
    return Values{};
  });
}

void KernelWriter::parallel_loops(const Values& ends, const Body& body) {
  if (ends.empty()) return body({});
  Values bounds;
  for (const Value end : ends) bounds.insert(bounds.end(), {index_constant(0), end});
  body(b.open_region(std::vector(ends.size(), Type::I32)));
  b.make_control(Op::Parallel, bounds, b.close_region());
}

void KernelWriter::when(Value condition, const std::function<void()>& body) {
  if (const auto known = b.function().integer(condition)) return *known != 0 ? body() : void();
  b.open_region();
  body();
  b.make_if(condition, b.close_region());
}

Value KernelWriter::choose(Value condition, const std::function<Value()>& body, Value otherwise) {
  if (const auto known = b.function().integer(condition)) return *known != 0 ? body() : otherwise;
  b.open_region();
  const Value chosen = body();
  return b.make_if(condition, b.close_region({chosen}), {.yields = {otherwise}})[0];
}

KernelCall KernelWriter::finish() {
  call_.function = b.finish();
  return std::move(call_);
}

}  // namespace qd::graph

// Recording a graph. Nodes and host values cross as their numbers.
#include "quadrants/core/graph/contractions.h"
#include "quadrants/core/graph/elementwise.h"
#include "quadrants/core/graph/gradients.h"
#include "quadrants/core/graph/movement.h"
#include "quadrants/python/fused_arguments.h"
#include "quadrants/python/values.h"

namespace qd::python {
namespace {

using graph::Graph;
using graph::HostValue;
using graph::NodeId;

Number number_from(py::handle value, Type type) {
  uint64_t word = 0;
  uint64_t* next = &word;
  if (!read_scalars(value.ptr(), type, {}, next)) throw py::value_error("this number does not fit its type");
  return Number::from_word(type, word);
}

// Its words are what a call will find for the same part. Gives nothing if the array does not match that.
std::optional<NodeId> add_array(Graph& graph, Runtime& runtime, std::string name, py::handle description,
                                py::handle array) {
  const Part part(description);
  const size_t rank = part.count;
  std::vector<uint64_t> words(2 * rank);
  std::vector<int64_t> foreign_words(2 * rank);
  Fused::Memory memory{};
  std::array<PyObject*, 2> held{};
  ForeignArrays::Entry loan{};
  ForeignArrays foreign({&loan, 1}, foreign_words);
  const Part* next = &part;
  if (!FusedArguments(runtime, words.data(), &memory, held.data(), foreign).take(next, array.ptr()))
    return std::nullopt;
  const std::vector<int64_t> numbers(words.begin(), words.end());
  return graph.add_argument(std::move(name), part.type, std::span(numbers).first(rank), std::span(numbers).last(rank));
}

}  // namespace

void bind_graph(py::module_& module) {
  module.attr("MAX_GRAPH_NODES") = graph::kMaxNodes;
  module.def("promoted_type", graph::promoted_type);
  py::class_<Graph>(module, "Graph")
      .def(py::init())
      .def("clone", [](const Graph& g) { return g; })
      .def("__len__", &Graph::size)
      .def("key", [](const Graph& g, const graph::Nodes& outputs) { return py::bytes(g.key(outputs)); })
      .def("type_of", [](const Graph& g, NodeId x) { return g[x].type; })
      .def("shape_of", [](const Graph& g, NodeId x) { return g[x].shape; })
      .def("describe", &Graph::describe)
      .def("locate",
           [](Graph& g, std::string file, int line, std::string function, std::string text) {
             g.location = line == 0 ? 0 : g.locations.size();
             if (line != 0) g.locations.push_back({std::move(file), line, std::move(function), std::move(text)});
           })

      .def("host_input", [](Graph& g, py::handle value, Type type) { return g.host.input(number_from(value, type)); })
      .def("host_constant",
           [](Graph& g, py::handle value, Type type) { return g.host.constant(number_from(value, type)); })
      .def("host_apply", [](Graph& g, std::string_view op, HostValue a,
                            HostValue b) { return g.host.apply(ir::op_named(op).value(), a, b); })
      .def("host_cast", [](Graph& g, HostValue a, Type type) { return g.host.cast(a, type); })
      .def("example", [](const Graph& g, HostValue a) { return number_to_python(g.host.example(a)); })
      .def("is_fixed", [](const Graph& g, HostValue a) { return g.host.fixed(a).has_value(); })
      .def("holds", [](Graph& g, HostValue condition) { return g.host.holds(condition); })
      .def("pin", [](Graph& g, HostValue a) { return number_to_python(g.host.pin(a)); })

      .def("array", add_array)
      .def("scalar", &Graph::add_scalar)
      .def("common_type", [](const Graph& g, std::string_view operation,
                             const graph::Nodes& operands) { return graph::common_type(g, operation, operands); })
      .def("cast", graph::cast)
      .def("convert", graph::convert)
      .def("bit_cast", graph::bit_cast)
      .def("elementwise", graph::elementwise)
      .def("where", graph::where)
      .def("checked_axes", graph::checked_axes)
      .def("copy", graph::copy)
      .def("broadcast_to", graph::broadcast_to)
      .def("permute_dims", graph::permute_dims)
      .def("reshape", graph::reshape)
      .def("expand_dims", graph::expand_dims)
      .def("drop_axes",
           [](Graph& g, NodeId x, const std::vector<int64_t>& axes) { return graph::drop_axes(g, x, axes); })
      .def("slice", graph::slice)
      .def("take", graph::take)
      .def("pad", graph::pad)
      .def("gradients", graph::gradients)
      .def("matmul", graph::matmul)
      .def("reduce", [](Graph& g, std::string_view name, NodeId x, std::vector<int64_t> axes, bool keeps_axes) {
        const Combine combine = name == "sum"    ? Combine::Add
                                : name == "prod" ? Combine::Mul
                                : name == "min"  ? Combine::Min
                                                 : Combine::Max;
        return graph::reduce(g, combine, x, std::move(axes), keeps_axes);
      });
}

}  // namespace qd::python

// The front end, as the tracer calls it: once for each operation in the source.
#include <atomic>
#include <map>

#include "quadrants/api/kernel.h"
#include "quadrants/core/frontend/block.h"
#include "quadrants/core/frontend/control_flow.h"
#include "quadrants/core/frontend/expressions.h"
#include "quadrants/core/frontend/memory.h"
#include "quadrants/core/frontend/stages.h"
#include "quadrants/python/bindings.h"
#include "quadrants/python/evaluator.h"

namespace qd::python {
namespace {

using namespace frontend;
using Kind = CompileError::Kind;

// About 400 MB, and more than LLVM compiles in minutes.
constexpr size_t kMaxTracedNodes = 4'000'000;

// Python can carry a value anywhere, so each remembers where it is valid.
template <class T>
struct Handle {
  T value;
  uint64_t builder;
  uint32_t region;
  std::shared_ptr<const Evaluated> evaluated;  // if set, it belongs to no builder

  Handle gather(const std::vector<int64_t>& positions, Shape shape) const {
    return {value.gather(positions, std::move(shape)), builder, region, evaluated};
  }
};

using TensorHandle = Handle<Tensor>;
using PlaceHandle = Handle<Place>;
// A TensorHandle, a PlaceHandle to read, or a Python number.
using Operand = py::handle;

Number number_of(py::handle object) {
  if (PyBool_Check(object.ptr())) return Number::of(Type::U1, object.ptr() == Py_True);
  if (PyFloat_Check(object.ptr())) return Number::real(Type::F64, PyFloat_AS_DOUBLE(object.ptr()));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return Number::of(Type::I64, value);
  const uint64_t large = PyLong_AsUnsignedLongLong(object.ptr());
  if (!PyErr_Occurred()) return {Type::U64, large};
  PyErr_Clear();
  fail(Kind::Type, "this integer does not fit 64 bits");
}

class Builder {
 public:
  Builder(std::string name, Type default_fp, Type default_ip, bool check_bounds)
      : c(std::move(name), {default_fp, default_ip, check_bounds}), flow(c) {}

  template <class T>
  Handle<T> wrap(T value) const {
    if (c.b.function().nodes.size() > kMaxTracedNodes) {
      fail(Kind::Other,
           "a kernel can have at most {} scalar operations after inlining and unrolling; use run-time loops",
           kMaxTracedNodes);
    }
    if (evaluator && c.b.depth() == 0) {
      std::shared_ptr<const Evaluated> state = evaluator->take_out(value);
      return {std::move(value), kNoBuilder, 0, std::move(state)};
    }
    return {std::move(value), id_, c.b.current_region()};
  }
  // For what is declared further out, and used only there.
  template <class T>
  Handle<T> wrap_outer(T value) const {
    return {std::move(value), id_, 0};
  }

  template <class T>
  const T& open(const Handle<T>& handle) const {
    if (evaluator && handle.evaluated) return evaluator->bring_in(handle.value, *handle.evaluated);
    if (handle.builder != id_ || !c.b.is_open(handle.region)) {
      fail(Kind::Syntax,
           "this value was computed in a run-time branch, loop or kernel that has ended; assign it to a variable "
           "declared outside");
    }
    return handle.value;
  }

  Tensor tensor(Operand operand) {
    if (PyLong_Check(operand.ptr()) || PyFloat_Check(operand.ptr())) return c.literal(number_of(operand));
    if (py::isinstance<TensorHandle>(operand)) return open(operand.cast<const TensorHandle&>());
    return load(c, open(operand.cast<const PlaceHandle&>()));
  }

  std::vector<Tensor> tensors(const py::iterable& operands) {
    std::vector<Tensor> result;
    for (const Operand operand : operands) result.push_back(tensor(operand));
    return result;
  }

  // Each piece is a string, or an operand and its format.
  Text text(const py::iterable& pieces) {
    Text result;
    for (const py::handle piece : pieces) {
      if (py::isinstance<py::str>(piece)) {
        result.emplace_back(piece.cast<std::string>());
      } else {
        result.emplace_back(Formatted{tensor(py::object(piece[py::int_(0)])), piece[py::int_(1)].cast<std::string>()});
      }
    }
    return result;
  }

  void tidy() {
    if (evaluating().tidy()) id_ = next_id++;
  }
  Evaluator& evaluating() const {
    if (!evaluator) throw InternalError("this builder does not evaluate");
    return *evaluator;
  }

  static constexpr uint64_t kNoBuilder = ~uint64_t{0};
  Context c;
  std::unique_ptr<Evaluator> evaluator;  // for qd.python
  ControlFlow flow;
  Stages stages{c};
  // The slot and the address of the first field that was met in each allocation.
  std::map<std::weak_ptr<std::byte>, std::pair<uint32_t, const std::byte*>, std::owner_less<>> records;

 private:
  static inline std::atomic<uint64_t> next_id = 0;
  uint64_t id_ = next_id++;
};

Combine combine_named(std::string_view name) {
  constexpr std::array<std::string_view, 8> kNames{"add", "mul", "min", "max", "and", "or", "xor", "exchange"};
  return static_cast<Combine>(std::ranges::find(kNames, name) - kNames.begin());
}

// The present contents of an evaluated tensor or place, row by row, or None for any other.
template <class T>
py::object values_of(const Handle<T>& handle) {
  if (!handle.evaluated) return py::none();
  Builder b({}, Type::F32, Type::I32, true);
  b.evaluator = std::make_unique<Evaluator>(b.c, nullptr);
  if constexpr (std::is_same_v<T, Place>) {
    return b.evaluator->numbers_of(load(b.c, b.open(handle)));
  } else {
    return b.evaluator->numbers_of(b.open(handle));
  }
}

template <class T>
void bind_handle(py::module_& module, const char* name, Type (*type_of)(const T&)) {
  py::class_<Handle<T>>(module, name)
      .def_property_readonly("type", [type_of](const Handle<T>& handle) { return type_of(handle.value); })
      .def_property_readonly("shape", [](const Handle<T>& handle) { return py::tuple(py::cast(handle.value.shape)); })
      .def("gather", &Handle<T>::gather)
      .def("values", values_of<T>);
}

void bind_parameters(py::class_<Builder>& builder) {
  builder
      .def("parameter",
           [](Builder& b, Type type, const Shape& shape) {
             ScalarParameter parameter = add_parameter(b.c, type, shape);
             return std::pair(parameter.slot, b.wrap_outer(std::move(parameter.value)));
           })
      .def("array_parameter",
           [](Builder& b, std::string name, Type type, size_t rank, const Shape& element, bool clamped) {
             ir::Array array{.name = std::move(name),
                             .type = type,
                             .axes = std::vector<ir::Axis>(rank),
                             .element_rank = static_cast<uint32_t>(element.size())};
             for (const int64_t extent : element) array.axes.push_back({.extent = extent});
             const ir::ArrayId id = add_array_parameter(b.c, std::move(array));
             if (clamped) b.c.clamped_arrays.insert(id);
             return id;
           })
      .def("field_parameter",
           [](Builder& b, std::string name, const Storage& storage) {
             ir::Array array{.name = std::move(name),
                             .type = storage.type,
                             .element_rank = static_cast<uint32_t>(storage.element_rank),
                             .is_field = true};
             for (size_t axis = 0; axis < storage.extents.size(); ++axis)
               array.axes.push_back({storage.extents[axis], storage.strides[axis]});
             const auto [slot, first] =
                 b.records.try_emplace(storage.buffer, b.c.b.function().argument_slots, storage.buffer.get())
                     .first->second;
             array.record = slot;
             array.record_offset = storage.buffer.get() - first;
             return add_array_parameter(b.c, std::move(array));
           })
      .def("extent", [](Builder& b, ir::ArrayId array,
                        size_t axis) { return b.wrap(Tensor(b.c.scalar(b.c.b.extent(array, axis)))); })
      .def("stop_gradient",
           [](Builder& b, ir::ArrayId array) { b.c.b.emit(ir::Op::StopGradient, Type::Void, {}, array); })
      .def("add_result", [](Builder& b, Operand value) { add_result(b.c, b.tensor(value)); });
}

void bind_expressions(py::class_<Builder>& builder) {
  builder
      .def("apply", [](Builder& b, const Operator& op,
                       const py::iterable& operands) { return b.wrap(apply(b.c, op, b.tensors(operands))); })
      .def("reduce",
           [](Builder& b, const Operator& op, Operand value) { return b.wrap(reduce(b.c, op, b.tensor(value))); })
      .def("matmul",
           [](Builder& b, Operand left, Operand right) { return b.wrap(matmul(b.c, b.tensor(left), b.tensor(right))); })
      .def("cast",
           [](Builder& b, Operand value, Type type) { return b.wrap(frontend::cast(b.c, b.tensor(value), type)); })
      .def("bit_cast",
           [](Builder& b, Operand value, Type type) { return b.wrap(frontend::bit_cast(b.c, b.tensor(value), type)); })
      .def("assemble",
           [](Builder& b, Shape shape, const py::iterable& parts, std::optional<Type> type) {
             return b.wrap(assemble(b.c, std::move(shape), b.tensors(parts), type));
           })
      .def("random", [](Builder& b, Type type) { return b.wrap(random(b.c, type)); })
      .def("print", [](Builder& b, const py::iterable& pieces) { frontend::print(b.c, b.text(pieces)); })
      .def("fail", [](Builder& b, const py::iterable& pieces) { fail_assertion(b.c, b.text(pieces)); });
}

void bind_memory(py::class_<Builder>& builder) {
  builder
      .def("declare",
           [](Builder& b, std::string name, Operand initial) {
             return b.wrap(declare(b.c, std::move(name), b.tensor(initial), b.c.b.depth()));
           })
      .def("carry_out", [](Builder& b, Operand value,
                           size_t depth) { return b.wrap_outer(declare(b.c, {}, b.tensor(value), depth)); })
      .def("raise_flag", [](Builder& b, size_t depth) { return b.wrap_outer(raise_flag(b.c, depth)); })
      .def(
          "element",
          [](Builder& b, ir::ArrayId array, const py::iterable& indices, Shape origin) {
            return b.wrap(element(b.c, array, b.tensors(indices), {.origin = std::move(origin)}));
          },
          py::arg(), py::arg(), py::arg() = Shape())
      .def("window_element",
           [](Builder& b, ir::ArrayId array, const py::iterable& indices, Operand offset, Operand size) {
             const auto narrow = [&](Operand value) { return b.c.convert(b.tensor(value).at(0), Type::I32); };
             return b.wrap(element(b.c, array, b.tensors(indices), {.window = {narrow(offset), narrow(size)}}));
           })
      .def("component",
           [](Builder& b, const PlaceHandle& of, const py::iterable& indices) {
             return b.wrap(component(b.c, b.open(of), b.tensors(indices)));
           })
      .def("component",
           [](Builder& b, const TensorHandle& of, const py::iterable& indices) {
             return b.wrap(component(b.c, b.open(of), b.tensors(indices)));
           })
      .def("join",
           [](Builder& b, Shape shape, const std::vector<PlaceHandle>& handles) {
             std::vector<Place> components;
             components.reserve(handles.size());
             for (const PlaceHandle& handle : handles) components.push_back(b.open(handle));
             return b.wrap(join(std::move(shape), components));
           })
      .def("load", [](Builder& b, const PlaceHandle& place) { return b.wrap(load(b.c, b.open(place))); })
      .def("volatile_load",
           [](Builder& b, const PlaceHandle& place) { return b.wrap(load(b.c, b.open(place), ir::Op::VolatileLoad)); })
      .def("store",
           [](Builder& b, const PlaceHandle& place, Operand value) { store(b.c, b.open(place), b.tensor(value)); })
      .def("atomic",
           [](Builder& b, std::string_view how, const PlaceHandle& place, Operand value) {
             return b.wrap(atomic(b.c, combine_named(how), b.open(place), b.tensor(value)));
           })
      .def("scale", [](Builder& b, const PlaceHandle& place, Operand factor,
                       Type product) { scale(b.c, b.open(place), b.tensor(factor), product); })
      .def("compare_swap",
           [](Builder& b, const PlaceHandle& place, Operand expected, Operand desired) {
             return b.wrap(compare_swap(b.c, b.open(place), b.tensor(expected), b.tensor(desired)));
           })
      .def("guard_reads",
           [](Builder& b, Operand condition, bool holds) {
             ir::Value guard = b.c.truth(b.tensor(condition), "the condition");
             if (!holds) guard = b.c.b.unary(ir::Op::Not, guard);
             const ir::Value outer = b.c.read_guard;
             b.c.read_guard = outer == ir::kNoValue ? guard : b.c.b.binary(ir::Op::And, outer, guard);
             return outer;
           })
      .def("restore_read_guard", [](Builder& b, ir::Value outer) { b.c.read_guard = outer; });
}

void bind_block(py::class_<Builder>& builder) {
  builder.def("set_block_dim", [](Builder& b, int64_t threads) { set_block_dim(b.c, threads); })
      .def("declare_shared",
           [](Builder& b, std::string name, Type type, const Shape& shape, const Shape& element) {
             return declare_shared(b.c, std::move(name), type, shape, element);
           })
      .def("check_bounds", [](Builder& b, bool checks) { return std::exchange(b.c.options.check_bounds, checks); })
      .def("block_operation", [](Builder& b, std::string_view name, const py::iterable& operands) {
        const std::optional<Tensor> result = block_operation(b.c, name, b.tensors(operands));
        return result ? std::optional(b.wrap(*result)) : std::nullopt;
      });
}

void bind_control_flow(py::class_<Builder>& builder) {
  builder.def_property_readonly("depth", [](const Builder& b) { return b.c.b.depth(); })
      .def("begin_if", [](Builder& b, Operand condition) { b.flow.begin_if(b.tensor(condition)); })
      .def("begin_else", [](Builder& b) { b.flow.begin_else(); })
      .def("begin_for",
           [](Builder& b, const py::iterable& axes, bool parallel) {
             std::vector<Range> ranges;
             for (const py::handle axis : axes) {
               const std::vector<Tensor> bounds = b.tensors(axis.cast<py::iterable>());
               ranges.push_back(
                   {bounds.at(0), bounds.at(1), bounds.size() > 2 ? std::optional(bounds[2]) : std::nullopt});
             }
             py::list indices;
             for (Tensor& index : b.flow.begin_for(ranges, parallel)) indices.append(b.wrap(std::move(index)));
             return indices;
           })
      .def("begin_loop", [](Builder& b) { b.flow.begin_loop(); })
      .def("begin_call", [](Builder& b) { b.flow.begin_call(); })
      .def("begin_routine", [](Builder& b, int64_t stack_bytes) { b.flow.begin_routine(stack_bytes); })
      .def("call_routine", [](Builder& b, int64_t levels) { b.flow.call_routine(levels); })
      .def("is_variable",
           [](Builder& b, const PlaceHandle& place) {
             return b.c.b.function().arrays[b.open(place).array].space == ir::Space::Local;
           })
      .def("clock", [](Builder& b) { return b.wrap(Tensor(b.c.scalar(b.c.b.emit(ir::Op::Clock, Type::I64, {})))); })
      .def("end", [](Builder& b) { b.flow.end(); })
      .def("break_loop", [](Builder& b) { b.flow.break_loop(); })
      .def("continue_loop", [](Builder& b) { b.flow.continue_loop(); })
      .def("leave_call", [](Builder& b) { b.flow.leave_call(); })
      .def("mark", [](const Builder& b) { return std::pair(b.flow.level(), b.c.read_guard); })
      .def("unwind", [](Builder& b, std::pair<size_t, ir::Value> mark) {
        b.flow.unwind(mark.first);
        b.c.read_guard = mark.second;
      });
}

void bind_evaluation(py::class_<Builder>& builder) {
  builder
      .def("evaluate",
           [](Builder& b, std::shared_ptr<Runtime> runtime) {
             b.evaluator = std::make_unique<Evaluator>(b.c, std::move(runtime));
           })
      .def("catch_up", [](Builder& b) { b.evaluating().catch_up(); })
      .def("tidy", &Builder::tidy)
      .def("input",
           [](Builder& /*b*/, Type type, Shape shape, py::handle value) {
             Tensor tensor(std::move(shape), {});
             std::shared_ptr<const Evaluated> state = Evaluator::input(tensor, type, value);
             return TensorHandle{std::move(tensor), Builder::kNoBuilder, 0, std::move(state)};
           })
      .def("bind", [](Builder& b, ir::ArrayId array, py::handle memory,
                      py::handle library) { b.evaluating().bind(array, memory, library); })
      .def("choose_random_stream", [](Builder& b, uint64_t loop, uint64_t row, uint32_t column) {
        b.evaluating().choose_random_stream(loop, row, column);
      });
}

void bind_stages(py::class_<Builder>& builder) {
  builder.def("make_graph", [](Builder& b) { b.stages.make_graph(); })
      .def("make_resumable", [](Builder& b, Operand label) { b.stages.make_resumable(b.tensor(label)); })
      .def("begin_repeat", [](Builder& b) { b.stages.begin_repeat(); })
      .def("begin_fork", [](Builder& b) { b.stages.begin_fork(); })
      .def("begin_section", [](Builder& b) { b.stages.begin_section(); })
      .def("begin_checkpoint", [](Builder& b, int64_t label) { b.stages.begin_checkpoint(label); })
      .def("end_stage", [](Builder& b) { b.stages.end(); })
      .def("end_stage", [](Builder& b, Operand flag) { b.stages.end(b.tensor(flag)); });
}

}  // namespace

void bind_builder(py::module_& module) {
  py::class_<Operator>(module, "Operator").def(py::init([](std::string_view name) { return operator_named(name); }));
  bind_handle<Tensor>(module, "Tensor", [](const Tensor& tensor) { return tensor.type(); });
  bind_handle<Place>(module, "Place", [](const Place& place) { return place.type; });

  py::class_<Builder> builder(module, "Builder");
  builder.def(py::init<std::string, Type, Type, bool>())
      .def("add_location",
           [](Builder& b, std::string file, int line, std::string function, std::string text, uint32_t caller) {
             std::vector<Location>& table = b.c.b.function().locations;
             table.push_back({std::move(file), line, std::move(function), std::move(text), caller});
             return b.c.b.location = table.size() - 1;
           })
      .def("set_location", [](Builder& b, uint32_t location) { b.c.b.location = location; })
      .def("finish", [](Builder& b, std::shared_ptr<Runtime> runtime, bool fast_math) {
        return std::make_shared<Kernel>(std::move(runtime), b.c.b.finish(), fast_math);
      });
  bind_parameters(builder);
  bind_expressions(builder);
  bind_memory(builder);
  bind_block(builder);
  bind_control_flow(builder);
  bind_evaluation(builder);
  bind_stages(builder);
}

}  // namespace qd::python

#include "quadrants/python/evaluator.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/ir/random.h"
#include "quadrants/python/foreign_arrays.h"
#include "quadrants/python/values.h"
#include "quadrants/runtime/errors.h"

namespace qd::python {

using frontend::Place;
using frontend::Tensor;

struct BorrowedArray {
  BorrowedArray(const ArrayLibrary& library, size_t rank) : library(library), words(2 * rank) {}

  const ArrayLibrary& library;
  ForeignArrays::Entry entry{};
  std::vector<int64_t> words;
  ForeignArrays arrays{{&entry, 1}, words};
  bool is_written = false;
};

struct EvaluatedArray {
  ir::Array description;
  std::vector<std::byte> own_bytes;  // of a variable
  py::object lender;                 // of a parameter
  std::byte* start = nullptr;
  bool is_writable = true;
  ir::ArrayId id = 0;  // in the IR that last used it
  std::unique_ptr<BorrowedArray> borrowed;
};

namespace {

constexpr size_t kMaxNodes = 2000;

void for_each_value(Tensor& tensor, auto&& visit) {
  for (frontend::Scalar& element : tensor.elements) visit(element.value);
}

void for_each_value(Place& place, auto&& visit) {
  for (ir::Value& index : place.outer) visit(index);
  for (ir::Value& index : place.components) visit(index);
  visit(place.numbering.window.offset);
  visit(place.numbering.window.size);
  visit(place.numbering.index);
}

}  // namespace

Evaluator::Evaluator(frontend::Context& c, std::shared_ptr<Runtime> runtime) : c_(c), runtime_(std::move(runtime)) {}

void Evaluator::catch_up() {
  if (c_.b.depth() != 0 || c_.b.function().nodes.size() == evaluated_nodes_) return;
  // Finishing hands over the nodes that are new. With its function back, the builder goes on.
  ir::Function& function = c_.b.function() = c_.b.finish();
  evaluated_nodes_ = function.nodes.size();
  try {
    run(function);
  } catch (...) {
    // The builder must not take a check that has failed for one that has been made.
    for (const ir::Value value : function.body.nodes) function.nodes[value].op = ir::Op::Undef;
    throw;
  }
}

bool Evaluator::tidy() {
  const bool is_large = c_.b.function().nodes.size() + tensors_.size() + places_.size() > kMaxNodes;
  if (!is_large || c_.b.depth() != 0 || c_.read_guard != ir::kNoValue) return false;
  catch_up();
  // Parameters are known by their ids, so they stay where they are.
  ir::Declarations kept{.arrays = std::move(c_.b.function().arrays)};
  while (!kept.arrays.empty() && kept.arrays.back().space != ir::Space::Argument) kept.arrays.pop_back();
  arrays_.resize(kept.arrays.size());
  c_.b = ir::Builder(std::move(kept));
  tensors_.clear();
  places_.clear();
  evaluated_nodes_ = 0;
  return true;
}

void Evaluator::take_out(ir::Value& value, Evaluated& state) const {
  if (value == ir::kNoValue) return;
  state.numbers.push_back({value_of(c_.b.function(), value), c_.b.function()[value].op == ir::Op::Const});
  value = state.numbers.size();
}

void Evaluator::bring_in(ir::Value& value, const Evaluated& state) {
  if (value == ir::kNoValue) return;
  const auto& [number, is_constant] = state.numbers[value - 1];
  value = is_constant ? c_.b.constant(number) : c_.b.leaf(ir::Op::Arg, number.type, inputs_++);
  define(value, number);
}

std::shared_ptr<const Evaluated> Evaluator::take_out(Tensor& tensor) {
  catch_up();
  auto state = std::make_shared<Evaluated>();
  for_each_value(tensor, [&](ir::Value& value) { take_out(value, *state); });
  return state;
}

std::shared_ptr<const Evaluated> Evaluator::take_out(Place& place) {
  catch_up();
  auto state = std::make_shared<Evaluated>();
  for_each_value(place, [&](ir::Value& value) { take_out(value, *state); });
  state->array = array_at(c_.b.function(), place.array);
  return state;
}

const Tensor& Evaluator::bring_in(const Tensor& tensor, const Evaluated& state) {
  for_each_value(tensors_.emplace_back(tensor), [&](ir::Value& value) { bring_in(value, state); });
  return tensors_.back();
}

const Place& Evaluator::bring_in(const Place& place, const Evaluated& state) {
  EvaluatedArray& array = *state.array;
  const auto is_at = [&](ir::ArrayId id) { return id < arrays_.size() && arrays_[id] == state.array; };
  if (!is_at(place.array) && !is_at(array.id)) {
    ir::Array description = array.description;
    description.space = ir::Space::Local;
    array.id = c_.b.function().add_array(std::move(description));
    arrays_.resize(array.id);
    arrays_.push_back(state.array);
  }
  Place& brought = places_.emplace_back(place);
  if (!is_at(place.array)) brought.array = array.id;
  for_each_value(brought, [&](ir::Value& value) { bring_in(value, state); });
  return brought;
}

std::shared_ptr<const Evaluated> Evaluator::input(Tensor& tensor, Type type, py::handle value) {
  std::vector<uint64_t> words(frontend::size_of(tensor.shape));
  uint64_t* next = words.data();
  if (!read_scalars(value.ptr(), type, tensor.shape, next))
    throw py::type_error(fmt::format("{} is not of type {}", std::string(py::repr(value)), name_of(type)));
  auto state = std::make_shared<Evaluated>();
  for (const uint64_t word : words) {
    state->numbers.push_back({Number::from_word(type, word), false});
    tensor.elements.push_back({type, static_cast<ir::Value>(state->numbers.size()), {}});
  }
  return state;
}

py::list Evaluator::numbers_of(const Tensor& tensor) {
  catch_up();
  py::list numbers;
  for (const frontend::Scalar& element : tensor.elements)
    numbers.append(number_to_python(value_of(c_.b.function(), c_.value_of(element))));
  return numbers;
}

void Evaluator::bind(ir::ArrayId array, py::handle memory, py::handle library) {
  ir::Array& description = c_.b.function().arrays.at(array);
  const int rank = static_cast<int>(description.rank());
  auto borrowed = library.is_none() ? nullptr : std::make_unique<BorrowedArray>(library.cast<ArrayLibrary&>(), rank);
  ArrayView view{};
  const bool suits = borrowed ? borrowed->arrays.bind(borrowed->library, memory.ptr(), description.type, rank, 0, view)
                              : view_numpy_array(memory.ptr(), description.type, rank, view);
  if (!suits || !view.on_host)
    throw ArgumentError(fmt::format("qd.python takes only arrays on the CPU, and cannot take '{}'", description.name));
  if (borrowed) borrowed->library.note_use(memory.ptr(), false);
  for (int axis = 0; axis < rank; ++axis) {
    if (view.extents[axis] > INT32_MAX)
      throw ArgumentError(fmt::format("axis {} of '{}' is too long, because indices are i32", axis, description.name));
    description.axes[axis] = {view.extents[axis], view.strides[axis]};
  }
  arrays_.resize(std::max<size_t>(arrays_.size(), array + 1));
  arrays_[array] = std::make_shared<EvaluatedArray>(description, std::vector<std::byte>(),
                                                    py::reinterpret_borrow<py::object>(memory), view.data,
                                                    view.writable, array, std::move(borrowed));
}

const std::shared_ptr<EvaluatedArray>& Evaluator::array_at(const ir::Function& function, ir::ArrayId id) {
  arrays_.resize(function.arrays.size());
  if (!arrays_[id]) {
    const ir::Array& description = function.arrays[id];
    if (description.space == ir::Space::Shared || description.space == ir::Space::Argument)
      frontend::fail(CompileError::Kind::Syntax, "'{}' is not available when a kernel runs as Python",
                     description.name);
    arrays_[id] = std::make_shared<EvaluatedArray>(description, std::vector<std::byte>(description.packed_bytes()));
    arrays_[id]->start = arrays_[id]->own_bytes.data();
    arrays_[id]->id = id;
  }
  return arrays_[id];
}

std::byte* Evaluator::start_of(const ir::Function& function, ir::ArrayId array, bool for_writing) {
  const EvaluatedArray& found = *array_at(function, array);
  if (for_writing && !found.is_writable)
    throw ArgumentError(fmt::format("the kernel writes to '{}', but that array is read-only", found.description.name));
  if (for_writing && found.borrowed && !std::exchange(found.borrowed->is_written, true))
    found.borrowed->library.note_use(found.lender.ptr(), true);
  return found.start;
}

void Evaluator::report(SiteKind kind, const std::string& text) {
  if (kind != SiteKind::Print) throw KernelFailure(kind, text);
  py::print(text, py::arg("end") = "");
}

void Evaluator::choose_random_stream(uint64_t loop, uint64_t row, uint32_t column) {
  loop_stream_ = {loop, row, column, std::nullopt};
}

// All operands are constants, so the builder folds the result.
uint32_t Evaluator::random_bits() {
  if (!random_key_) random_key_ = runtime_->device().next_random_key();
  Stream& own = loop_stream_.loop == 0 ? serial_stream_ : loop_stream_;
  ir::Builder b;
  const auto number = [&](ir::Value value) { return value_of(b.function(), value); };
  ir::RandomStream stream =
      own.counter_and_salt
          ? ir::RandomStream{b.constant(own.counter_and_salt->first), b.constant(own.counter_and_salt->second)}
          : ir::start_random_stream(b, b.constant({Type::U64, *random_key_}), own.loop + 1,
                                    b.constant({Type::U64, own.row}), b.constant({Type::U32, own.column}));
  stream.counter = ir::next_random_counter(b, stream.counter);
  own.counter_and_salt = {number(stream.counter), number(stream.salt)};
  return number(ir::random_bits(b, stream)).bits;
}

}  // namespace qd::python

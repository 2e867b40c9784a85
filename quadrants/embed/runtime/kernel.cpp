#include <alloca.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "quadrants/embed/state.h"
#include "quadrants/errors.h"
#include "quadrants/runtime/threads.h"

namespace quadrants {
namespace detail {
namespace {

std::string describe_array(ValueType element, size_t rank) {
  return fmt::format("a buffer of {} with rank {}", describe(element), rank);
}

[[noreturn, gnu::cold]] void refuse(const KernelState& kernel, const Parameter& parameter, std::string_view complaint) {
  throw ArgumentError(fmt::format("the parameter '{}' of {} {}", parameter.name, kernel.name, complaint));
}

[[noreturn, gnu::cold]] void refuse_type(const KernelState& kernel, const Parameter& parameter, const Argument& given) {
  const AnyBuffer* buffer = Access::buffer(given);
  refuse(
      kernel, parameter,
      fmt::format("needs {}, not {}",
                  parameter.is_array ? describe_array(parameter.type, parameter.rank) : describe(parameter.type),
                  buffer ? describe_array(buffer->element(), buffer->shape().size()) : describe(Access::type(given))));
}

[[noreturn, gnu::cold]] void refuse_count(const KernelState& kernel, size_t given) {
  std::string names;
  for (const Parameter& parameter : kernel.parameters) names += (names.empty() ? "" : ", ") + parameter.name;
  throw ArgumentError(
      fmt::format("{}({}) takes {} arguments, not {}", kernel.name, names, kernel.parameters.size(), given));
}

bool suits(const BufferState& buffer, const Parameter& parameter) {
  const auto [scalar, rows, columns] = parameter.type;
  const size_t rank = parameter.rank;
  return buffer.element.scalar == scalar && buffer.extents.size() == rank + (rows != 0) + (columns != 0) &&
         (rows == 0 || buffer.extents[rank] == rows) && (columns == 0 || buffer.extents[rank + 1] == columns);
}

qd::ArrayView array_for(const KernelState& kernel, const Parameter& parameter, const Argument& argument) {
  const AnyBuffer* given = Access::buffer(argument);
  if (!given || !suits(*Access::state(*given), parameter)) {
    refuse_type(kernel, parameter, argument);
  }
  const BufferState& buffer = *Access::state(*given);
  if (buffer.gpu && buffer.gpu->runtime->gpu() != kernel.device->runtime->gpu()) {
    refuse(kernel, parameter, fmt::format("cannot take a buffer on another device, {}", buffer.gpu->name));
  }
  return buffer.view();
}

uint64_t word_at(const void* values, size_t index, qd::Type type) {
  const auto read = [&]<class T>(T value) -> uint64_t {
    std::memcpy(&value, static_cast<const T*>(values) + index, sizeof(T));
    return value;
  };
  const int64_t size = size_of(type);
  return size == 4 ? read(uint32_t{}) : size == 8 ? read(uint64_t{}) : size == 2 ? read(uint16_t{}) : read(uint8_t{});
}

[[gnu::noinline]] uint64_t converted(const KernelState& kernel, const Parameter& parameter, qd::Number number) {
  const qd::Type wanted = internal(parameter.type.scalar);
  if (is_float(wanted) || (is_integer(number.type) && (wanted == qd::Type::U1 || number.fits(wanted)))) {
    return number.cast(wanted).word();
  }
  const std::string shown = is_float(number.type)    ? fmt::format("the float {}", number.as_real())
                            : is_signed(number.type) ? std::to_string(number.as_int())
                                                     : std::to_string(number.bits);
  refuse(kernel, parameter, fmt::format("is of type {}, and cannot hold {}", describe(parameter.type), shown));
}

// `slots` is null if the kernel does not use the value.
void pass_value(const KernelState& kernel, const Parameter& parameter, const Argument& argument, uint64_t* slots) {
  const ValueType given = Access::type(argument);
  if (Access::buffer(argument)) refuse_type(kernel, parameter, argument);
  const bool is_exact = given == parameter.type;
  if (!is_exact &&
      (!is_possible(given) || given.rows != parameter.type.rows || given.columns != parameter.type.columns)) {
    refuse_type(kernel, parameter, argument);
  }
  for (size_t i = 0; i < given.count(); ++i) {
    uint64_t word = word_at(Access::address(argument), i, internal(given.scalar));
    if (!is_exact) word = converted(kernel, parameter, qd::Number::from_word(internal(given.scalar), word));
    if (slots) slots[i] = word;
  }
}

void check_outputs(const KernelState& kernel, std::span<const Output> outputs) {
  if (std::ranges::equal(outputs, kernel.results, {}, &Output::type)) return;
  std::vector<std::string> actual;
  std::vector<std::string> asked;
  std::ranges::transform(kernel.results, std::back_inserter(actual), describe);
  std::ranges::transform(outputs, std::back_inserter(asked), describe, &Output::type);
  throw ArgumentError(
      fmt::format("{} returns ({}), not ({})", kernel.name, fmt::join(actual, ", "), fmt::join(asked, ", ")));
}

void deliver(const uint64_t* words, std::span<const Output> outputs) {
  for (const Output& output : outputs) {
    const int64_t size = size_of(internal(output.type.scalar));
    for (size_t i = 0; i < output.type.count(); ++i) {
      std::memcpy(static_cast<std::byte*>(output.address) + i * size, words++, size);
    }
  }
}

void flatten(const qd::aot::Result& result, std::vector<ValueType>& flat) {
  if (result.kind == qd::aot::Result::Kind::Value) flat.push_back(value_type(result.type, result.shape));
  for (const qd::aot::Result& part : result.parts) flatten(part, flat);
}

// A kernel's slots and code for one set of buffers. Neither a kernel nor a buffer ever changes, so a launch that
// repeats them has nothing about them to check or to work out.
struct Prepared {
  uint64_t kernel;
  const qd::runtime::Executable* executable;
  std::array<uint64_t, 62> words;  // the arguments' serials, and then the slots
};

// Each thread has its own, so that launches share nothing that is written. They have no destructor, because a launch
// may come from another object's.
Prepared& entry_for(const KernelState& kernel, std::span<const Argument> arguments) {
  constexpr int kBits = 6;
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  thread_local std::array<Prepared, 1 << kBits> recent;
  uint64_t hash = kernel.serial;
  for (const Argument& argument : arguments) hash = hash * 129 + Access::serial(argument);
  return recent[hash * kMixer >> (64 - kBits)];
}

bool matches(const Prepared& entry, const KernelState& kernel, std::span<const Argument> arguments) {
  if (entry.kernel != kernel.serial) return false;
  uint64_t difference = 0;
  for (size_t i = 0; i < arguments.size(); ++i) difference |= entry.words[i] ^ Access::serial(arguments[i]);
  return difference == 0;
}

[[gnu::noinline]] void launch_afresh(const KernelState& kernel, std::span<const Argument> arguments, Prepared& entry,
                                     std::span<uint64_t> slots, std::span<uint64_t> results) {
  qd::Launchable& launchable = *kernel.launchable;
  const size_t count = launchable.signature().arrays.size();
  const std::span arrays(static_cast<qd::ArrayView*>(alloca(count * sizeof(qd::ArrayView))), count);
  kernel.bind_arrays(arguments, arrays);
  kernel.bind_values(arguments, slots);
  const bool is_staged = launchable.runtime().gpu() && std::ranges::any_of(arrays, &qd::ArrayView::on_host);
  const qd::runtime::Executable* executable = is_staged ? nullptr : launchable.prepare(slots, arrays);
  if (!executable) return launchable.launch(slots, arrays, results, kernel.device->host);
  if (arguments.size() + slots.size() <= entry.words.size()) {
    std::ranges::copy(slots, std::ranges::transform(arguments, entry.words.begin(), Access::serial).out);
    entry.kernel = kernel.serial;
    entry.executable = executable;
  }
  executable->launch(slots, results, kernel.device->host, false);
}

bool launch_now(const KernelState& kernel, std::span<const Argument> arguments, std::span<const Output> outputs) {
  const qd::Signature& signature = kernel.launchable->signature();
  auto* words = static_cast<uint64_t*>(alloca((signature.slots + signature.results.size()) * sizeof(uint64_t)));
  const std::span slots(words, signature.slots);
  const std::span results(words + signature.slots, signature.results.size());
  kernel.check_count(arguments);
  if (!outputs.empty()) check_outputs(kernel, outputs);
  if (Prepared& entry = entry_for(kernel, arguments); matches(entry, kernel, arguments)) {
    std::copy_n(entry.words.begin() + arguments.size(), slots.size(), words);
    if (!kernel.value_uses.empty()) kernel.bind_values(arguments, slots);
    entry.executable->launch(slots, results, kernel.device->host, false);
  } else {
    launch_afresh(kernel, arguments, entry, slots, results);
  }
  deliver(results.data(), outputs);
  return true;
}

}  // namespace

void KernelState::check_count(std::span<const Argument> arguments) const {
  if (arguments.size() != parameters.size()) refuse_count(*this, arguments.size());
}

void KernelState::bind_arrays(std::span<const Argument> arguments, std::span<qd::ArrayView> arrays) const {
  for (const auto& [number, place] : array_uses) {
    const qd::ArrayView view = array_for(*this, parameters[number], arguments[number]);
    if (place != Use::kNowhere) arrays[place] = view;
  }
  for (const auto& [place, view] : fields) arrays[place] = view;
}

void KernelState::bind_values(std::span<const Argument> arguments, std::span<uint64_t> slots) const {
  for (const auto& [number, place] : value_uses) {
    pass_value(*this, parameters[number], arguments[number], place == Use::kNowhere ? nullptr : &slots[place]);
  }
  for (const auto& [slot, word] : constants) slots[slot] = word;
}

Kernel make_kernel(const Device& device, const qd::aot::Kernel& kernel, std::span<const qd::aot::Input> inputs,
                   std::span<const qd::ArrayView> fields, Instantiate instantiate) {
  using Source = qd::aot::Input::Source;
  auto state = std::make_shared<KernelState>();
  state->device = Access::state(device);
  state->instantiate = std::move(instantiate);
  state->launchable = state->instantiate(state->device->runtime);
  static std::atomic<uint64_t> count = 0;
  state->serial = ++count;
  state->name = kernel.name;
  flatten(kernel.result, state->results);
  for (const auto& [name, type, shape, is_array, rank] : kernel.parameters) {
    state->parameters.push_back({name, value_type(type, shape), is_array, static_cast<int>(rank)});
  }
  std::vector<bool> is_used(kernel.parameters.size());
  const auto use = [&](uint32_t number, uint32_t place) {
    (kernel.parameters[number].is_array ? state->array_uses : state->value_uses).push_back({number, place});
    is_used[number] = true;
  };
  for (const auto& [source, value, place] : inputs) {
    if (source == Source::Constant) state->constants.emplace_back(place, value);
    if (source == Source::Field) state->fields.emplace_back(place, fields[value]);
    if (source == Source::Parameter) use(value, place);
  }
  // What only another target uses is checked all the same.
  for (uint32_t number = 0; number < is_used.size(); ++number) {
    if (!is_used[number]) use(number, KernelState::Use::kNowhere);
  }
  return Access::make<Kernel>(std::move(state));
}

}  // namespace detail

const std::string& Kernel::name() const { return state_->name; }
const std::vector<Parameter>& Kernel::parameters() const { return state_->parameters; }
const std::vector<ValueType>& Kernel::results() const { return state_->results; }

void Kernel::launch(std::span<const Argument> arguments, std::span<const Output> outputs) const {
  detail::in_public(
      [&] { qd::runtime::with_enough_stack([&] { return detail::launch_now(*state_, arguments, outputs); }); });
}

}  // namespace quadrants

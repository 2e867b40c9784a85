#include "quadrants/core/artifact/module.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <numeric>
#include <random>
#include <set>

#include "quadrants/core/artifact/serialise.h"

namespace qd::aot {

// Only the archive's templates use these, and they do not look in unnamed namespaces.
constexpr Result::Kind last_of(Result::Kind /*any*/) { return Result::Kind::Value; }
constexpr Input::Source last_of(Input::Source /*any*/) { return Input::Source::Constant; }

void members(auto& archive, Field& field) {
  auto& [name, type, extents, strides, element_rank, origin, allocation, offset, contents] = field;
  archive(name, type, extents, strides, element_rank, origin, allocation, offset, contents);
}

void members(auto& archive, Parameter& parameter) {
  auto& [name, type, shape, is_array, rank] = parameter;
  archive(name, type, shape, is_array, rank);
}

void members(auto& archive, Result& result) {
  auto& [kind, name, type, shape, parts] = result;
  archive(kind, name, type, shape, parts);
}

void members(auto& archive, Input& input) {
  auto& [source, value, place] = input;
  archive(source, value, place);
}

void members(auto& archive, Variant& variant) {
  auto& [layouts, artifact] = variant;
  archive(layouts, artifact);
}

void members(auto& archive, Build& build) {
  auto& [target, signature, inputs, variants] = build;
  archive(target, signature, inputs, variants);
}

void members(auto& archive, Kernel& kernel) {
  auto& [name, parameters, result, builds] = kernel;
  archive(name, parameters, result, builds);
}

void members(auto& archive, Module& module) {
  auto& [producer, allocations, fields, kernels] = module;
  archive(producer, allocations, fields, kernels);
}

namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

bool are_extents(std::span<const int64_t> extents) {
  return std::ranges::all_of(extents, [](int64_t extent) { return extent > 0 && extent <= INT32_MAX; });
}

void validate_element(Type type, std::span<const int64_t> shape) {
  require_well_formed(type != Type::Void && shape.size() <= 2 && are_extents(shape), "a value's type is impossible");
}

void validate(const Field& field, std::span<const int64_t> allocations) {
  const size_t rank = field.extents.size();
  require_well_formed(
      field.strides.size() == rank && field.origin.size() + field.element_rank == rank && are_extents(field.extents),
      "a field's shape is impossible");
  validate_element(field.type, std::span(field.extents).last(field.element_rank));
  int64_t end = 0;
  int64_t packed = size_of(field.type);
  bool fits = field.offset >= 0 && field.offset % packed == 0 && !__builtin_add_overflow(field.offset, packed, &end);
  for (size_t axis = 0; fits && axis < rank; ++axis) {
    int64_t reach = 0;
    fits = field.strides[axis] > 0 && field.strides[axis] % size_of(field.type) == 0 &&
           !__builtin_mul_overflow(field.extents[axis] - 1, field.strides[axis], &reach) &&
           !__builtin_add_overflow(end, reach, &end) && !__builtin_mul_overflow(packed, field.extents[axis], &packed);
  }
  require_well_formed(fits && field.allocation < allocations.size() && end <= allocations[field.allocation],
                      "a field is outside its allocation");
  require_well_formed(field.contents.empty() || std::ssize(field.contents) == packed,
                      "a field's contents have another size");
}

// Checks `result` against the start of `types`, and removes that.
void consume(const Result& result, std::span<const Type>& types) {
  for (const Result& part : result.parts) consume(part, types);
  if (result.kind != Result::Kind::Value) return;
  validate_element(result.type, result.shape);
  const int64_t count = count_of(result.shape);
  require_well_formed(result.parts.empty() && count <= std::ssize(types) &&
                          std::ranges::count(types.first(count), result.type) == count,
                      "the results are not those of the signature");
  types = types.subspan(count);
}

void validate_inputs(const Build& build, std::span<const Parameter> parameters, std::span<const Field> fields) {
  const Signature& signature = build.signature;
  std::vector<bool> is_bound(signature.arrays.size());
  const auto bind_array = [&](uint32_t place, Type type, size_t rank, bool may_be_fixed) {
    require_well_formed(place < is_bound.size() && !is_bound[place], "an array has no place of its own");
    const Signature::Array& array = signature.arrays[place];
    require_well_formed(array.type == type && array.rank == rank && (may_be_fixed || !array.fixed || rank == 0),
                        "an array is not that of the signature");
    is_bound[place] = true;
  };
  const auto bind_slots = [&](uint32_t place, int64_t count) {
    require_well_formed(place + count <= signature.slots, "a slot is out of range");
  };
  for (const auto& [source, value, place] : build.inputs) {
    if (source == Input::Source::Constant) {
      bind_slots(place, 1);
    } else if (source == Input::Source::Field) {
      require_well_formed(value < fields.size(), "a field is missing");
      bind_array(place, fields[value].type, fields[value].extents.size(), true);
    } else {
      require_well_formed(value < parameters.size(), "a parameter is missing");
      const Parameter& parameter = parameters[value];
      parameter.is_array ? bind_array(place, parameter.type, parameter.rank + parameter.shape.size(), false)
                         : bind_slots(place, count_of(parameter.shape));
    }
  }
  require_well_formed(std::ranges::count(is_bound, false) == 0, "an array has no source");
}

void validate(const Kernel& kernel, std::span<const Field> fields) {
  for (const Parameter& parameter : kernel.parameters) validate_element(parameter.type, parameter.shape);
  require_well_formed(!kernel.builds.empty(), "a kernel has no code");
  for (const Build& build : kernel.builds) {
    qd::validate(build.signature);
    validate_inputs(build, kernel.parameters, fields);
    std::span<const Type> results = build.signature.results;
    consume(kernel.result, results);
    require_well_formed(results.empty(), "the results are not those of the signature");
    for (const Variant& variant : build.variants) qd::validate(variant.layouts, build.signature);
  }
}

void require_distinct_names(const auto& items) {
  std::set<std::string_view> names;
  for (const auto& item : items) require_well_formed(names.insert(item.name).second, "a name is used twice");
}

[[noreturn]] void refused(std::string_view action, const std::filesystem::path& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot {} '{}'", action, path.string()));
}

}  // namespace

int64_t count_of(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

std::string to_bytes(const Module& module) { return kEnvelope.seal(encode(module)); }

Module module_from_bytes(std::string_view bytes) {
  Module module;
  decode(kEnvelope.open(bytes), module);
  for (const int64_t size : module.allocations) require_well_formed(size > 0, "an allocation is empty");
  for (const Field& field : module.fields) validate(field, module.allocations);
  for (const Kernel& kernel : module.kernels) validate(kernel, module.fields);
  require_distinct_names(module.fields);
  require_distinct_names(module.kernels);
  return module;
}

Artifact artifact_of(const Build& build, const Variant& variant) {
  Artifact artifact = artifact_from_bytes(variant.artifact);
  require_well_formed(artifact.target == build.target && artifact.layouts == variant.layouts &&
                          encode(artifact.signature) == encode(build.signature),
                      "a variant is not what its kernel says");
  return artifact;
}

std::string read_module_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refused("read", path);
  std::string bytes;
  // The string grows with what arrives, since the header's length may be wrong.
  const auto read_up_to = [&](uint64_t size) {
    while (bytes.size() < size && !std::feof(file.get())) {
      const size_t start = bytes.size();
      bytes.resize(std::min<uint64_t>(size, std::max<size_t>(2 * start, 1 << 20)));
      bytes.resize(start + std::fread(&bytes[start], 1, bytes.size() - start, file.get()));
      if (std::ferror(file.get())) refused("read", path);
    }
  };
  read_up_to(Envelope::kHeaderBytes);
  read_up_to(kEnvelope.size_from_header(bytes) + 1);
  return bytes;
}

void write_module_file(const std::filesystem::path& path, std::string_view bytes) {
  const auto write = [&](const std::filesystem::path& to) {
    File file(std::fopen(to.c_str(), "wbe"), std::fclose);
    return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
           std::fclose(file.release()) == 0;
  };
  // Renaming would replace a pipe, a device or a link itself.
  if (std::error_code ignored; std::filesystem::is_other(path, ignored)) {
    if (!write(path)) refused("write", path);
    return;
  }
  const std::filesystem::path target = std::filesystem::weakly_canonical(path);
  const std::filesystem::path draft =
      target.parent_path() / fmt::format(".quadrants-{:x}.draft", std::random_device()());
  if (write(draft) && std::rename(draft.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  std::remove(draft.c_str());
  errno = cause;
  refused("write", path);
}

}  // namespace qd::aot

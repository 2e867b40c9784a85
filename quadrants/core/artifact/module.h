// An exported module as plain data. docs/embedding.md describes the file.
//
// Any addition, here or to an artifact, takes a new version, and a file of that version in tests/modules/.
#pragma once

#include <filesystem>
#include <span>

#include "quadrants/core/artifact/archive.h"
#include "quadrants/core/artifact/artifact.h"

namespace qd::aot {

inline constexpr Envelope kEnvelope{"a Quadrants module", "\x89QDM\r\n\x1a\n", 1, 1};

// An array that kernels captured. The loader allocates it, unless the caller supplies one.
struct Field {
  std::string name;
  Type type = Type::Void;
  std::vector<int64_t> extents;  // with the element's axes
  std::vector<int64_t> strides;  // in bytes, and positive
  uint32_t element_rank = 0;
  std::vector<int64_t> origin;  // the lowest index on each axis but the element's
  uint32_t allocation = 0;      // the members of a struct share one
  int64_t offset = 0;
  std::string contents;  // packed in row-major order, or empty for zeros
};

// What a caller passes. A member of an argument is named by its path, as in "state.x".
struct Parameter {
  std::string name;
  Type type = Type::Void;
  std::vector<int64_t> shape;  // of the value, or of each element of the array
  bool is_array = false;
  uint32_t rank = 0;  // of an array, without the element's axes
};

// How the flat results group into what the kernel returns.
struct Result {
  enum class Kind : uint8_t { Tuple, Struct, Value };

  Kind kind = Kind::Tuple;
  std::string name;  // of a struct's member
  Type type = Type::Void;
  std::vector<int64_t> shape;
  std::vector<Result> parts;
};

// Where a launch finds something that the signature asks for.
struct Input {
  enum class Source : uint8_t { Parameter, Field, Constant };

  Source source = Source::Parameter;
  uint64_t value = 0;  // the number of the parameter or field, or the constant's word
  uint32_t place = 0;  // an array's position in the signature, or a value's first slot
};

struct Variant {
  std::vector<Layout> layouts;
  std::string artifact;  // left as bytes until it is needed
};

// A kernel for one target. A kernel can test its arch while it is traced, so each has a signature of its own.
struct Build {
  std::string target;
  Signature signature;
  std::vector<Input> inputs;
  std::vector<Variant> variants;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  Result result;
  std::vector<Build> builds;
};

struct Module {
  std::string producer;              // the version of Quadrants that wrote it
  std::vector<int64_t> allocations;  // their sizes in bytes
  std::vector<Field> fields;
  std::vector<Kernel> kernels;
};

int64_t count_of(std::span<const int64_t> extents);

std::string to_bytes(const Module& module);
// These throw a FormatError unless all that they return is consistent.
Module module_from_bytes(std::string_view bytes);
Artifact artifact_of(const Build& build, const Variant& variant);

// These throw a std::system_error if the file system refuses. Reading gives up on anything else after its header.
std::string read_module_file(const std::filesystem::path& path);
// A reader finds either the old file or the whole of the new one.
void write_module_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace qd::aot

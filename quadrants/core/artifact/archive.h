// Plain data to bytes and back. docs/embedding.md describes the encoding.
//
// A struct takes part through a function beside it that lists its members once, for both directions:
//
//   void members(auto& archive, Point& point) { archive(point.x, point.y); }
//
// It is stored as a record with a length, and members that a record ends before keep their defaults. So a format grows
// by adding members at the end of a list, and goes on reading what it wrote before.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quadrants/core/ir/ops.h"

namespace qd {

// Bytes that are not what they should be. The message goes on from the name of their source: "is truncated: ...".
class FormatError : public std::runtime_error {
  using runtime_error::runtime_error;
};

// Throws a FormatError that blames `what`, unless `holds`.
void require_well_formed(bool holds, std::string_view what);

// An enum that is stored by number has a function `E last_of(E)` beside it, and only ever grows at its end.
template <class T>
concept NumberedEnum = requires(T value) {
  { last_of(value) } -> std::same_as<T>;
};

template <class T, class Archive>
concept Record = requires(T& value, Archive& archive) { members(archive, value); };

class Writer {
 public:
  void operator()(const auto&... values) { (write(values), ...); }
  std::string take() { return std::move(bytes_); }

 private:
  void write_varint(uint64_t value);
  void end_record(size_t start);

  void write(std::string_view text);
  void write(const std::vector<uint8_t>& bytes) { write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}); }
  // By name, so that their tables may be reordered.
  void write(Type type) { write(name_of(type)); }
  void write(ir::Op op) { write(ir::info(op).name); }
  void write(std::unsigned_integral auto value) { write_varint(value); }
  void write(std::signed_integral auto value) {
    write_varint((static_cast<uint64_t>(value) << 1) ^ (value < 0 ? ~uint64_t{0} : 0));
  }
  void write(std::floating_point auto value) { write_varint(std::bit_cast<uint64_t>(double{value})); }
  void write(NumberedEnum auto value) { write_varint(static_cast<uint64_t>(value)); }
  template <class T>
  void write(const std::vector<T>& items) {
    write_varint(items.size());
    for (const T& item : items) write(item);
  }
  template <class T>
  void write(const std::optional<T>& item) {
    write_varint(item.has_value());
    if (item) write(*item);
  }
  template <Record<Writer> T>
  void write(const T& record) {
    const size_t start = bytes_.size();
    members(*this, const_cast<T&>(record));
    end_record(start);
  }

  std::string bytes_;
};

// Throws a FormatError rather than read out of bounds, or take memory out of proportion to its input.
class Reader {
 public:
  explicit Reader(std::string_view bytes, int depth = 0) : rest_(bytes), depth_(depth) {}

  // A string_view that is read points into the input.
  void operator()(auto&... values) { ((rest_.empty() ? void() : read(values)), ...); }
  void expect_end() const { require_well_formed(rest_.empty(), "a record is longer than its members"); }

 private:
  std::string_view take(uint64_t count);
  uint64_t read_varint();
  std::string_view read_text() { return take(read_varint()); }
  Reader enter_record();

  template <class T>
  static T in_range(auto value, auto lowest, auto highest) {
    require_well_formed(value >= lowest && value <= highest, "a number is out of range");
    return static_cast<T>(value);
  }

  void read(std::string_view& text) { text = read_text(); }
  void read(std::string& text) { text = read_text(); }
  void read(std::vector<uint8_t>& bytes);
  void read(Type& type);
  void read(ir::Op& op);
  template <std::unsigned_integral T>
  void read(T& value) {
    value = in_range<T>(read_varint(), uint64_t{0}, uint64_t{std::numeric_limits<T>::max()});
  }
  template <std::signed_integral T>
  void read(T& value) {
    const uint64_t folded = read_varint();
    value = in_range<T>(static_cast<int64_t>((folded >> 1) ^ (0 - (folded & 1))), std::numeric_limits<T>::min(),
                        std::numeric_limits<T>::max());
  }
  template <std::floating_point T>
  void read(T& value) {
    value = static_cast<T>(std::bit_cast<double>(read_varint()));
  }
  template <NumberedEnum T>
  void read(T& value) {
    value = in_range<T>(read_varint(), uint64_t{0}, static_cast<uint64_t>(last_of(T{})));
  }
  template <class T>
  void read(std::vector<T>& items) {
    items.clear();
    for (uint64_t count = read_varint(); count > 0; --count) read(items.emplace_back());
  }
  template <class T>
  void read(std::optional<T>& item) {
    item.reset();
    if (in_range<bool>(read_varint(), uint64_t{0}, uint64_t{1})) read(item.emplace());
  }
  template <Record<Reader> T>
  void read(T& record) {
    Reader inside = enter_record();
    members(inside, record);
    inside.expect_end();
  }

  std::string_view rest_;
  int depth_;
};

std::string encode(const auto&... values) {
  Writer writer;
  writer(values...);
  return writer.take();
}

void decode(std::string_view bytes, auto&... values) {
  Reader reader(bytes);
  reader(values...);
  reader.expect_end();
}

// A kind of file: a header with its magic, version, checksum and length, and then a payload.
struct Envelope {
  static constexpr size_t kHeaderBytes = 24;

  std::string_view what;   // for messages, such as "a Quadrants module"
  std::string_view magic;  // 8 bytes
  uint32_t version;
  uint32_t oldest_version = version;  // that can still be read

  std::string seal(std::string_view payload) const;
  // Returns the payload. Throws a FormatError that gives the cause.
  std::string_view open(std::string_view bytes) const;
  // The size that a file must have, from its first kHeaderBytes, or from all of it if it is shorter. Throws likewise.
  uint64_t size_from_header(std::string_view bytes) const;
  // Of bytes that have been opened.
  static uint32_t version_of(std::string_view bytes);
};

}  // namespace qd

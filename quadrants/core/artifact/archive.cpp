#include "quadrants/core/artifact/archive.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>

namespace qd {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kMaxDepth = 128;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t checksum;
  uint64_t payload_bytes;
};
static_assert(sizeof(Header) == Envelope::kHeaderBytes);

template <class T>
T load(std::string_view bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

uint32_t checksum_of(std::string_view payload) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(payload.data()), payload.size());
}

}  // namespace

void require_well_formed(bool holds, std::string_view what) {
  if (!holds) throw FormatError(fmt::format("is malformed: {}", what));
}

void Writer::write_varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
  bytes_.push_back(static_cast<char>(value));
}

void Writer::write(std::string_view text) {
  write_varint(text.size());
  bytes_ += text;
}

void Writer::end_record(size_t start) {
  Writer length;
  length.write_varint(bytes_.size() - start);
  bytes_.insert(start, length.bytes_);
}

std::string_view Reader::take(uint64_t count) {
  require_well_formed(count <= rest_.size(), "a value runs past the end of its record");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t Reader::read_varint() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1).front());
    require_well_formed(shift < 63 || byte <= 1, "a number has more than 64 bits");
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
}

Reader Reader::enter_record() {
  require_well_formed(depth_ < kMaxDepth, "records are nested too deeply");
  const std::string_view inside = read_text();
  require_well_formed(!inside.empty(), "a record is empty");
  return Reader(inside, depth_ + 1);
}

void Reader::read(std::vector<uint8_t>& bytes) {
  const std::string_view text = read_text();
  const auto* first = reinterpret_cast<const uint8_t*>(text.data());
  bytes.assign(first, first + text.size());
}

void Reader::read(Type& type) {
  const std::optional<Type> named = type_named(read_text());
  require_well_formed(named.has_value(), "a type is unknown");
  type = named.value_or(Type::Void);
}

void Reader::read(ir::Op& op) {
  const std::optional<ir::Op> named = ir::op_named(read_text());
  require_well_formed(named.has_value(), "an operation is unknown");
  op = named.value_or(ir::Op::Undef);
}

std::string Envelope::seal(std::string_view payload) const {
  const Header header{load<std::array<char, 8>>(magic), version, checksum_of(payload), payload.size()};
  return std::string(reinterpret_cast<const char*>(&header), sizeof(header)).append(payload);
}

uint64_t Envelope::size_from_header(std::string_view bytes) const {
  if (!magic.starts_with(bytes.substr(0, magic.size()))) throw FormatError(fmt::format("is not {}", what));
  if (bytes.size() < kHeaderBytes) {
    throw FormatError(
        fmt::format("is truncated: it has {} bytes, and the header takes {}", bytes.size(), kHeaderBytes));
  }
  const auto header = load<Header>(bytes);
  if (header.version > version) {
    throw FormatError(fmt::format("has format version {}, and needs a newer Quadrants: this one reads up to version {}",
                                  header.version, version));
  }
  if (header.version < oldest_version) {
    throw FormatError(fmt::format("has format version {}, and the oldest that this Quadrants reads is {}",
                                  header.version, oldest_version));
  }
  if (header.payload_bytes > INT64_MAX - kHeaderBytes) throw FormatError("is damaged: its length is impossible");
  return kHeaderBytes + header.payload_bytes;
}

std::string_view Envelope::open(std::string_view bytes) const {
  const uint64_t size = size_from_header(bytes);
  if (bytes.size() < size) throw FormatError(fmt::format("is truncated: it has {} of {} bytes", bytes.size(), size));
  if (bytes.size() > size) throw FormatError(fmt::format("is damaged: it goes on after its {} bytes", size));
  const std::string_view payload = bytes.substr(kHeaderBytes);
  if (checksum_of(payload) != load<Header>(bytes).checksum) throw FormatError("is damaged: its checksum is wrong");
  return payload;
}

uint32_t Envelope::version_of(std::string_view bytes) { return load<Header>(bytes).version; }

}  // namespace qd

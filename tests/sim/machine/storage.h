// Host bytes that start as garbage, and are committed only when written if there are many.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace qd::sim {

// Huge as an integer and as a float of any width, so that no tolerance hides it.
inline constexpr uint8_t kGarbageByte = 0x7b;
inline constexpr uint64_t kGarbage = 0x0101010101010101 * kGarbageByte;

class Storage {
 public:
  Storage() = default;
  // Aligned to 256 bytes. Throws std::bad_alloc.
  explicit Storage(size_t size);

  std::byte* data() const { return bytes_.get(); }
  size_t size() const { return bytes_ ? bytes_.get_deleter().size : 0; }

  // Null unless the whole range is inside.
  std::byte* range(uint64_t offset, uint64_t bytes) const {
    return offset < size() && bytes <= size() - offset ? data() + offset : nullptr;
  }

 private:
  struct Release {
    void operator()(std::byte* bytes) const;
    size_t size;
  };
  std::unique_ptr<std::byte, Release> bytes_;
};

}  // namespace qd::sim

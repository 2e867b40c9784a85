#include "machine/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <vector>

namespace qd::sim {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr size_t kSmallestMapped = 256 << 10;
constexpr size_t kTileBytes = 4 << 20;

// Large storage is tiled with copy-on-write views of this one file.
int garbage_file() {
  static const int file = [] {
    const int made = memfd_create("simulated device garbage", MFD_CLOEXEC);
    const std::vector<uint8_t> piece(64 << 10, kGarbageByte);
    for (size_t done = 0; done < kTileBytes; done += piece.size()) {
      if (write(made, piece.data(), piece.size()) == static_cast<ssize_t>(piece.size())) continue;
      close(made);
      throw std::bad_alloc();
    }
    return made;
  }();
  return file;
}

}  // namespace

Storage::Storage(size_t size) : bytes_(nullptr, Release{size}) {
  if (size < kSmallestMapped) {
    bytes_.reset(static_cast<std::byte*>(operator new(size, kAlignment)));
    std::memset(data(), kGarbageByte, size);
    return;
  }
  void* reserved = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) throw std::bad_alloc();
  bytes_.reset(static_cast<std::byte*>(reserved));
  for (size_t offset = 0; offset < size; offset += kTileBytes) {
    if (mmap(data() + offset, std::min(kTileBytes, size - offset), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, garbage_file(), 0) == MAP_FAILED) {
      throw std::bad_alloc();
    }
  }
}

void Storage::Release::operator()(std::byte* bytes) const {
  if (size < kSmallestMapped) {
    operator delete(bytes, kAlignment);
  } else {
    munmap(bytes, size);
  }
}

}  // namespace qd::sim

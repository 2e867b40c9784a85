#include "quadrants/api/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <random>
#include <vector>

#include "quadrants/api/build_id.h"
#include "quadrants/api/log.h"
#include "quadrants/codegen/hash.h"
#include "quadrants/core/artifact/archive.h"

namespace qd {
namespace {

constexpr Envelope kEntry{"a cache entry", "QDCACHE\n", 1};
constexpr std::string_view kSuffix = ".qdcache";
constexpr uint64_t kBlockBytes = 4096;
// Its length is the number of blocks in use, or more. Appending to it is atomic, and spares most stores a listing.
constexpr const char* kLedger = "usage";
// Whatever else has an entry's name, opening it must not wait or lead elsewhere.
constexpr int kPlainFile = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

struct File {
  File(int folder, const std::string& name, int flags) : descriptor(openat(folder, name.c_str(), flags, 0600)) {
    is_open = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  }
  File(const File&) = delete;
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }

  bool write(std::string_view bytes) const {
    return is_open && ::write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes);
  }

  int descriptor;
  struct stat status{};
  bool is_open;
};

struct Listed {
  std::pair<time_t, long> used;
  std::string name;
  uint64_t bytes;
};

uint64_t in_whole_blocks(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

// Drafts are listed too, so that those of killed processes go in their turn.
std::vector<Listed> list(int folder) {
  std::vector<Listed> files;
  const auto close_listing = [](DIR* listing) { closedir(listing); };
  const std::unique_ptr<DIR, decltype(close_listing)> listing(
      fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {  // NOLINT(concurrency-mt-unsafe)
    struct stat status{};
    if (std::string_view(entry->d_name).ends_with(kSuffix) &&
        fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      files.push_back(
          {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, entry->d_name, in_whole_blocks(status.st_size)});
    }
  }
  return files;
}

uint64_t total(const std::vector<Listed>& files) {
  uint64_t bytes = 0;
  for (const Listed& file : files) bytes += file.bytes;
  return bytes;
}

// Users can share `CacheOptions::folder`, since each has a folder inside it.
std::filesystem::path own_folder(const CacheOptions& options) {
  return options.folder / fmt::format("kernels-{}", geteuid());
}

// The cache holds code that will be run, so nobody else may be able to write there.
int open_private(const CacheOptions& options) {
  if (options.folder.empty() || build_id().empty()) return -1;
  const int folder = open(own_folder(options).c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  struct stat status{};
  if (folder < 0 || (fstat(folder, &status) == 0 && status.st_uid == geteuid() && (status.st_mode & 077) == 0))
    return folder;
  logger().debug("{} is not used as a cache, because it is not private", own_folder(options).string());
  close(folder);
  return -1;
}

}  // namespace

DiskCache::Key::Key(std::string_view description) : digest_(codegen::blake3({build_id(), description})) {}

DiskCache::DiskCache(const CacheOptions& options) : options_(options), folder_(open_private(options)) {}

DiskCache::~DiskCache() {
  if (folder_ >= 0) close(folder_);
}

std::optional<std::string> DiskCache::load(const Key& key) const {
  const File file(folder_, key.digest() + std::string(kSuffix), O_RDONLY | kPlainFile);
  if (!file.is_open || std::cmp_greater(file.status.st_size, options_.max_bytes)) return std::nullopt;
  std::string bytes(file.status.st_size, '\0');
  if (read(file.descriptor, bytes.data(), bytes.size()) != std::ssize(bytes)) return std::nullopt;
  try {
    const std::string_view payload = kEntry.open(bytes);
    if (!payload.starts_with(key.digest())) return std::nullopt;
    futimens(file.descriptor, nullptr);
    return std::string(payload.substr(key.digest().size()));
  } catch (const FormatError& error) {
    logger().debug("the cache's entry {} {}", key.digest(), error.what());
    return std::nullopt;
  }
}

bool DiskCache::store(const Key& key, std::string_view bytes) {
  if (folder_ < 0 && !options_.folder.empty()) {
    std::error_code ignored;
    std::filesystem::create_directories(options_.folder, ignored);
    mkdir(own_folder(options_).c_str(), 0700);
    folder_ = open_private(options_);
  }
  const std::string sealed = kEntry.seal(key.digest() + std::string(bytes));
  if (!make_room(in_whole_blocks(sealed.size()))) return false;
  const std::string draft = fmt::format("{}-{:x}{}", key.digest(), std::random_device()(), kSuffix);
  const bool stored = File(folder_, draft, O_WRONLY | O_CREAT | O_EXCL | kPlainFile).write(sealed) &&
                      renameat(folder_, draft.c_str(), folder_, (key.digest() + std::string(kSuffix)).c_str()) == 0;
  if (!stored) unlinkat(folder_, draft.c_str(), 0);
  return stored;
}

// The room is booked before it is used, so a process that is killed can only leave the ledger too high.
bool DiskCache::make_room(uint64_t bytes) {
  const File ledger(folder_, kLedger, O_WRONLY | O_CREAT | O_APPEND | kPlainFile);
  if (!ledger.is_open || bytes > options_.max_bytes) return false;
  const uint64_t booked = ledger.status.st_size * kBlockBytes;
  // An empty ledger may be one that was deleted.
  if (booked == 0 || booked > options_.max_bytes - bytes) {
    const uint64_t left = shrink_to(std::min(options_.max_bytes / 4 * 3, options_.max_bytes - bytes));
    if (ftruncate(ledger.descriptor, static_cast<off_t>(left / kBlockBytes)) != 0) return false;
  }
  return ledger.write(std::string(bytes / kBlockBytes, '.'));
}

// Returns what is left.
uint64_t DiskCache::shrink_to(uint64_t bytes) {
  std::vector<Listed> files = list(folder_);
  std::ranges::sort(files, {}, &Listed::used);
  uint64_t left = total(files);
  for (const Listed& file : files) {
    if (left <= bytes && bytes != 0) break;
    if (unlinkat(folder_, file.name.c_str(), 0) == 0 || errno == ENOENT) left -= file.bytes;
  }
  return left;
}

uint64_t DiskCache::size() const { return total(list(folder_)); }

uint64_t DiskCache::clear() {
  const uint64_t before = size();
  const uint64_t left = shrink_to(0);
  unlinkat(folder_, kLedger, 0);
  return before - std::min(before, left);
}

}  // namespace qd
